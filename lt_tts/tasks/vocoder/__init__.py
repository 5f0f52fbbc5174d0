"""Mels to audio, against discriminators."""
