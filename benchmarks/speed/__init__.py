"""lt_tts against other toolkits, in alternation. docs/performance.md has the method."""
