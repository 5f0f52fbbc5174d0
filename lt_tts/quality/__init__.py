"""Measuring recordings, and finding the faults that a voice would learn from them."""
