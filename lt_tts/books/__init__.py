"""Reading books, and narrating them chapter by chapter."""
