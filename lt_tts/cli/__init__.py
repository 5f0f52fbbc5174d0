"""The `lt-tts` command, one file for each subcommand. Internal."""
