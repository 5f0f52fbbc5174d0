"""What `lt-tts train` does once Hydra has composed a config."""
