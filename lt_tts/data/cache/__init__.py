"""Audio, features and tokens, computed once and kept on disk."""
