"""English homographs, such as "read" and "close", whose readings are chosen by their context."""
