"""One program for each toolkit. Those of peers run in their own environments."""
