"""Networks that take mels: the recogniser and the classifier."""
