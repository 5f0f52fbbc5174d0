"""One label for each recording, example or token."""
