"""The entries of `data.path` as tables, so that a corpus of any size is prepared with arrays."""
