"""The web app that `lt-tts studio` serves. This package is internal."""
