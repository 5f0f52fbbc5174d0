"""Every model, shrunk, by its name."""

from tests import recognition, vocoders, voices
from tests.networks.test_matcha import tiny_matcha
from tests.vits import tiny_vits

SEQUENCE_MODELS = [*voices.NETWORKS, *recognition.NETWORKS]
MODELS = [*vocoders.DISTINCT, *SEQUENCE_MODELS]
EVERY_MODEL = [*MODELS, "matcha", "vits", "adaptation"]


def tiny_recipe(model, tones, *overrides):
    if model in vocoders.SHRUNK:
        return vocoders.tiny_vocoder(model, *overrides)
    if tiny := {"vits": tiny_vits, "matcha": tiny_matcha}.get(model):
        return tiny(f"data.path={tones}", *overrides)
    tiny = voices.tiny_voice if model in voices.NETWORKS else recognition.tiny_recognition
    return tiny(model, f"data.path={tones}", *overrides)
