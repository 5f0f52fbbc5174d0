"""The classification task: one label for each recording, example or token."""
