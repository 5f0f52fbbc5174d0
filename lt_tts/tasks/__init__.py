"""What to compute: networks and losses on an engine module. Internal."""
