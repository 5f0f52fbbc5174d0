"""Long recordings to a corpus of clips with their text. Internal."""
