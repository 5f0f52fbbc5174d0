"""Cutting long recordings into a corpus of transcribed clips. This package is internal."""
