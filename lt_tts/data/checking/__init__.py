"""Finding what is wrong with a corpus."""
