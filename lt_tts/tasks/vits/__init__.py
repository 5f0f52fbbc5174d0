"""Text to audio in one network, trained against discriminators."""
