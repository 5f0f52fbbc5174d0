"""Moved to lt_tts.metrics.vocoder_scores."""

from lt_tts.metrics.vocoder_scores import AudioMetric  # noqa: F401  # MOVED
