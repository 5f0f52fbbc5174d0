"""Import and export of Piper's voice files."""
