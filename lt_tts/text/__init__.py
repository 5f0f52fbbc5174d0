"""Text to the symbols that a voice reads. Internal."""
