"""What a run leaves on disk, and how it is found and read back. Internal."""
