"""Hydra configs, installed as `lt_tts.conf`."""
