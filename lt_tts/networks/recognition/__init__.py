"""Networks that take mels and give text or classes."""
