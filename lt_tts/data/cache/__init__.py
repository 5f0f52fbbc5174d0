"""On-disk caches of audio, features and tokens, which are computed once for each corpus."""
