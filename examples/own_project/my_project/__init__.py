"""A project outside lt_tts. docs/extending.md goes through it."""
