"""Unusual configs of Piper's published voices, tried on the weights of another voice."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from lt_tts import load
from lt_tts.artifacts.models import find_model
from lt_tts.text.espeak import piper_phonemes
from tests.cli.commands import command
from tests.peers.packages import marks, peer
from tests.peers.test_piper import JOHN, NO_NOISE, synthesize_with_piper

pytestmark = [*marks, pytest.mark.usefixtures("online")]


def copy_voice(**changes):
    source = find_model(JOHN).path
    shutil.copy(source, "voice.onnx")
    config = json.loads(Path(f"{source}.json").read_bytes())
    Path("voice.onnx.json").write_text(json.dumps(config | changes))
    return source


def test_the_phoneme_type_of_es_mx_ald_is_espeak():
    source = copy_voice(phoneme_type="PhonemeType.ESPEAK")
    command("import", "voice.onnx", "-o", "voice")
    expected = synthesize_with_piper(source, "Hello there.")
    np.testing.assert_allclose(load("voice").speak("Hello there.", **NO_NOISE), expected, atol=1e-3)


def test_a_phoneme_map_such_as_that_of_pt_br_faber_is_applied():
    """Piper's Python package ignores the map, so it is given phonemes that are already replaced."""
    phoneme_map = {"k": ["t"], "t": ["k"], "s": ["t", "s"]}
    source = copy_voice(espeak={"voice": "pt-br"}, phoneme_map=phoneme_map)
    text = "Aqui está a casa."
    phonemes = piper_phonemes(text, "pt-br")
    assert set(phoneme_map) <= set(phonemes)
    replaced = [new for phoneme in phonemes for new in phoneme_map.get(phoneme, [phoneme])]
    command("import", "voice.onnx", "-o", "voice")
    [sentence] = load("voice").read(text)
    assert sentence.encoded.ids == peer("piper").PiperVoice.load(source).phonemes_to_ids(replaced)
