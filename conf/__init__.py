"""The Hydra configs, which are installed as `lt_tts.conf`."""
