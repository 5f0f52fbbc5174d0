"""Text normalization and tokenization for voices and recognizers. This package is internal."""
