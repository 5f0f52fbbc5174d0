"""Text to mels."""
