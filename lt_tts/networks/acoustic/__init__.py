"""Text to mel spectrograms."""
