"""Tests of a loaded codec, and of the commands that take one."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import lt_tts
from lt_tts.audio import MelConfig
from lt_tts.audio.files import resample
from lt_tts.data.readers import DEMO_CORPUS
from lt_tts.inference import Codec
from lt_tts.models.codec import DAC, SpectralCodec
from tests.cli.commands import command
from tests.speech import DEMO_CLIPS, speech, write

RATE = 16_000


@pytest.fixture(scope="module")
def codec(codec_run):
    return lt_tts.load(codec_run)


def wrap(network, sample_rate=RATE):
    mel = MelConfig().at_rate(sample_rate)
    return Codec(network.requires_grad_(False), mel, torch.device("cpu"), Path())


@pytest.mark.parametrize("length", [1, 319, 320, 321, 5000])
def test_any_length_is_coded_in_whole_frames(codec, length):
    audio = speech()[3000 : 3000 + length]
    codes = codec.encode(audio, RATE)
    assert (codes.shape, codes.dtype) == ((3, -(-length // 320)), np.int64)
    decoded = codec.decode(codes)
    assert (decoded.shape, decoded.dtype) == ((codes.shape[1] * 320,), np.float32)
    np.testing.assert_array_equal(codec.vocode(audio, RATE), decoded[:length])


def test_other_rates_and_types_are_converted(codec):
    audio = speech()[:11_025]
    codes = codec.encode(torch.tensor(audio).double(), 22_050)
    np.testing.assert_array_equal(codes, codec.encode(resample(audio, 22_050, RATE), RATE))
    for stored in (codes.astype(np.uint16), torch.tensor(codes), codes.tolist()):
        np.testing.assert_array_equal(codec.decode(stored), codec.decode(codes))


def test_bitrate_selects_the_first_codebooks(codec):
    assert codec.bitrates == pytest.approx([0.2, 0.4, 0.6])  # 50 frames a second, of 4 bits each
    audio = speech()[:4000]
    codes = codec.encode(audio, RATE)
    for option in ({"bitrate": 0.4}, {"bitrate": 0.55}, {"codebooks": 2}):
        np.testing.assert_array_equal(codec.encode(audio, RATE, **option), codes[:2])
    assert not np.array_equal(codec.decode(codes[:2]), codec.decode(codes))


def test_bitrates_are_accepted_as_they_are_printed():
    codec = wrap(DAC(2, 16, codebooks=32), 22_050)
    counts = [codec.count_codebooks(float(f"{bitrate:.3g}")) for bitrate in codec.bitrates]
    assert counts == list(range(1, 33))


@pytest.mark.parametrize(
    "build",
    [
        lambda: DAC(2, 4, strides=[4, 5], codebooks=2),
        lambda: SpectralCodec(2000, 40, 8, 1, 1, codebooks=2, rounds=2),
    ],
    ids=["dac", "spectral"],
)
def test_long_audio_is_coded_in_bounded_passes_with_the_same_result(build):
    network = build()
    codec = wrap(network)
    audio = np.random.default_rng(0).normal(0, 0.3, 3500 * network.hop_length).astype("float32")
    codes = network.encode(torch.tensor(audio[None]))
    decoded = network.decode(codes)[0].numpy()

    frames_by_pass = []
    for stage in network.quantizer.stages:  # Both halves look their codes up.
        stage.codebook.register_forward_pre_hook(
            lambda _, inputs: frames_by_pass.append(inputs[0].shape[1])
        )
    np.testing.assert_array_equal(codec.encode(audio, RATE), codes[0])
    np.testing.assert_allclose(codec.decode(codes[0]), decoded, atol=1e-4)
    assert max(frames_by_pass) < 1100

    chunks = np.split(audio, [0, 7, 7, 1000, 30_001])
    streamed = list(codec.encode_stream(chunks, RATE))
    np.testing.assert_array_equal(np.concatenate(streamed, axis=1), codes[0])
    for pieces in (codec.decode_stream(streamed), codec.vocode_stream(chunks, RATE)):
        np.testing.assert_allclose(np.concatenate(list(pieces)), decoded, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda codec: codec.decode(np.zeros((3, 4))), "float64. Give integers"),
        (lambda codec: codec.decode(torch.zeros(3, 4).bfloat16()), "Give integers"),
        (lambda codec: codec.decode([[1, 2], [3]]), "same length"),
        (lambda codec: codec.decode(np.zeros((9, 3), int)), r"\(9, 3\).*1 to 3 codebooks"),
        (lambda codec: codec.decode(np.zeros((1, 3, 4), int)), r"takes \(codebooks, frames\)"),
        (lambda codec: codec.decode([[0, 1], [2, 16]]), r"codes\[1, 1\] is 16.*0 to 15"),
        (lambda codec: codec.decode([[-1]]), r"codes\[0, 0\] is -1"),
        (lambda codec: codec.decode(np.zeros((3, 0), int)), "empty"),
        (lambda codec: list(codec.decode_stream([[[1]], [[1], [1]]])), "began with 1"),
        (lambda codec: codec.decode_stream(np.zeros((3, 4), int)), "list or a generator"),
        (lambda codec: codec.encode(np.zeros(0), RATE), "empty"),
        (lambda codec: codec.encode(np.zeros((400, 2)), RATE), "Mix it down"),
        (lambda codec: codec.encode(np.full(400, np.nan), RATE), "NaN"),
        (lambda codec: codec.encode(np.zeros(400), RATE, bitrate=600), "from 0.2 to 0.6"),
        (lambda codec: codec.encode(np.zeros(400), RATE, bitrate=0.1), "from 0.2 to 0.6"),
        (lambda codec: codec.encode(np.zeros(400), RATE, codebooks=4), "has 3 codebooks"),
        (lambda codec: codec.encode(np.zeros(400), RATE, bitrate=0.2, codebooks=1), "not both"),
    ],
)
def test_bad_input_is_refused(codec, call, message):
    with pytest.raises(lt_tts.UserError, match=message):
        call(codec)


def test_export_gives_the_same_codes_and_audio(codec, codec_run):
    command("export", codec_run, "-o", "exported")
    exported = lt_tts.load("exported")
    audio = speech()[:8000]
    np.testing.assert_array_equal(exported.encode(audio, RATE), codec.encode(audio, RATE))
    np.testing.assert_array_equal(exported.vocode(audio, RATE), codec.vocode(audio, RATE))


def test_vocode_resynthesizes_stereo_at_a_bitrate(codec, codec_run):
    audio = speech()[:8000]
    write(Path("in.wav"), np.stack([audio, audio], axis=1), subtype="FLOAT")
    command("vocode", codec_run, "in.wav", "--bitrate", 0.2, "-o", "out.wav")
    output, rate = soundfile.read("out.wav")
    assert rate == RATE
    np.testing.assert_allclose(output, codec.vocode(audio, 22_050, codebooks=1), atol=1e-4)


def test_commands_refuse_what_does_not_fit(codec_run, trained):
    np.save("mel.npy", np.zeros((80, 10), "float32"))
    clip = DEMO_CLIPS[0]
    for arguments, message in [
        (("vocode", codec_run, "mel.npy", "-o", "out"), "takes audio"),
        (("vocode", codec_run, clip, "--bitrate", 6, "-o", "out"), "from 0.2 to 0.6"),
        (("vocode", trained, clip, "--bitrate", 6, "-o", "out"), "--bitrate is for a codec"),
        (("evaluate", codec_run, "--bitrates", "0.2,6"), "from 0.2 to 0.6"),
        (("evaluate", trained, "--bitrates", "all"), "--bitrates is for a codec"),
        (("export", codec_run, "--onnx", "-o", "exported"), "cannot be exported to ONNX"),
        (("speak", codec_run, "Hello.", "-o", "out.wav"), "is a codec"),
    ]:
        assert message in command(*arguments, status=2).err


@pytest.mark.slow
def test_evaluate_matches_pystoi_pesq_and_scipy(codec, codec_run):
    from pesq import pesq
    from pystoi import stoi
    from scipy.stats import entropy

    Path("ids").write_text(f"{DEMO_CLIPS[0].stem}\n")
    arguments = ("evaluate", codec_run, "--data", DEMO_CORPUS, "--ids", "ids", "--players", 0)
    models = json.loads(command(*arguments, "--json").out)["models"]
    assert [model["codebooks"] for model in models] == [1, 2, 3]

    real = resample(speech(), 22_050, RATE)
    for model in models:
        codes = codec.encode(speech(), 22_050, codebooks=model["codebooks"])
        fake = codec.decode(codes)[: len(real)]
        expected = {
            "bitrate": 0.2 * len(codes),
            "stoi": stoi(real, fake, RATE),
            "pesq": pesq(RATE, real, fake, "wb"),
            "codebook_use": np.mean([len(set(row)) / 16 for row in codes]),
            "perplexity": np.mean([np.exp(entropy(np.bincount(row))) for row in codes]),
        }
        assert {name: model["scores"][name] for name in expected} == pytest.approx(expected)


def test_evaluate_prints_a_row_for_each_bitrate(codec_run):
    options = ("--bitrates", "0.6,0.2", "--scores", "mel_l1", "--max-seconds", 0.5, "--limit", 1)
    result = command("evaluate", codec_run, *options)
    _, header, *rows = result.out.splitlines()
    assert header.split() == ["mel_l1", "bitrate", "codebook_use", "perplexity"]
    assert [row.split()[2:4] for row in rows] == [["0.2", "kbit/s"], ["0.6", "kbit/s"]]
    assert "only 25 frames for 16 entries" in result.err
    assert Path("evaluation.html").read_text("utf-8").count("<audio") == 3
