"""A tiny version of every model's recipe, by the model's name."""

from tests import recognition, vocoders, voices
from tests.codec.recipes import TINY_CODECS, tiny_codec
from tests.networks.test_matcha import tiny_matcha
from tests.vits import tiny_vits

SEQUENCE_MODELS = [*voices.NETWORKS, *recognition.NETWORKS]
MODELS = [*vocoders.DISTINCT_VOCODERS, *SEQUENCE_MODELS]
EVERY_MODEL = [*MODELS, "matcha", "vits", "adaptation", *TINY_CODECS]


def tiny_recipe(model, tones, *overrides):
    """Return the arguments that train a tiny `model`. Vocoders and codecs do not use `tones`."""
    if model in vocoders.TINY_VOCODERS:
        return vocoders.tiny_vocoder(model, *overrides)
    if model in TINY_CODECS:
        return tiny_codec(model, *overrides)
    overrides = (f"data.path={tones}", *overrides)
    if model == "vits":
        return tiny_vits(*overrides)
    if model == "matcha":
        return tiny_matcha(*overrides)
    if model in voices.NETWORKS:
        return voices.tiny_voice(model, *overrides)
    return recognition.tiny_recognition(model, *overrides)
