"""Exported voices, run by the sherpa-onnx package."""

import json
from pathlib import Path

import numpy as np
import pytest

from lt_tts import load
from lt_tts.artifacts.models import find_model
from lt_tts.models.vits.piper import sherpa
from tests.cli.commands import command
from tests.peers.packages import marks, peer
from tests.peers.test_piper import JOHN, NO_NOISE, TEXT, synthesize_with_piper

pytestmark = [*marks, pytest.mark.usefixtures("online")]


def synthesize_with_sherpa(graph, tokens, text, phonemes=None, speaker=0):
    package = peer("sherpa_onnx")
    vits = package.OfflineTtsVitsModelConfig(
        model=graph, tokens=tokens, noise_scale=0, noise_scale_w=0
    )
    voice = package.OfflineTts(package.OfflineTtsConfig(package.OfflineTtsModelConfig(vits=vits)))
    settings = package.GenerationConfig()
    settings.sid = speaker
    settings.silence_scale = 1
    if phonemes:
        settings.phoneme_codepoints = [list(map(ord, phonemes))]
    return voice.generate(text, settings)


def test_sherpa_speaks_an_export_with_several_speakers_and_characters(vits, shared_traces):
    command("export", vits, "-o", "tones", "--piper")
    audio = synthesize_with_sherpa("tones/tones.onnx", "tones/tokens.txt", "Bad cab", speaker=1)
    expected = load(vits).speak("Bad cab", speaker="low", **NO_NOISE)
    assert audio.sample_rate == 8000
    np.testing.assert_allclose(audio.samples, expected, atol=1e-3)


def test_sherpa_speaks_phonemes_as_piper_does():
    """This describes a published graph, which spares tracing a full-size voice."""
    source = find_model(JOHN).path
    config = json.loads(Path(f"{source}.json").read_bytes())
    config["phoneme_id_map"] |= {"ai": [200], "\n": [201]}  # sherpa-onnx would exit on these.
    Path("john.onnx").write_bytes(sherpa.add_metadata(source.read_bytes(), config))
    Path("tokens.txt").write_bytes(sherpa.build_tokens(config))
    [sentence] = load(JOHN).read(TEXT)
    audio = synthesize_with_sherpa("john.onnx", "tokens.txt", TEXT, sentence.phonemes)
    np.testing.assert_allclose(audio.samples, synthesize_with_piper(source, TEXT), atol=1e-3)
