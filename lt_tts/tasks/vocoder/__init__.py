"""The vocoder task: a generator learns to turn mels into audio, against discriminators."""
