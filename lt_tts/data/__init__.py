"""Reading, checking, caching, splitting and batching a corpus. This package is internal."""
