"""Mels to text."""
