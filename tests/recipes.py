"""Every model, shrunk, by its name."""

from tests import recognition, vocoders, voices

SEQUENCE_MODELS = [*voices.NETWORKS, *recognition.NETWORKS]
MODELS = [*vocoders.DISTINCT, *SEQUENCE_MODELS]


def tiny_recipe(model, tones, *overrides):
    if model in vocoders.SHRUNK:
        return vocoders.tiny_vocoder(model, *overrides)
    tiny = voices.tiny_voice if model in voices.NETWORKS else recognition.tiny_recognition
    return tiny(model, f"data.path={tones}", *overrides)
