"""The `lt-tts vocode` command."""

import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import lt_tts
from tests.cli.commands import ROOT, command, run
from tests.speech import DEMO_CLIPS, speech, tone, write


def test_outputs_have_the_durations_of_their_inputs(trained):
    write(Path("in/deep/stereo.flac"), np.stack([tone(300, 0.73, 44_100)] * 2, axis=1), 44_100)
    write(Path("in/blip.WAV"), tone(300, 0.002, 8000), 8000)
    # The second call finds the first one's results inside its input folder.
    for _ in range(2):
        out = command("vocode", trained, "in", DEMO_CLIPS[0], "-o", "in/out").out
    assert f"Using {trained}/checkpoints/step-00000004" in out
    outputs = {
        str(p.relative_to("in/out")): soundfile.info(p) for p in Path("in/out").rglob("*.wav")
    }
    expected = {"deep/stereo.wav": 0.73, "blip.wav": 0.002, "demo_01.wav": len(speech()) / 22_050}
    assert {name: info.duration for name, info in outputs.items()} == pytest.approx(
        expected, abs=1 / 22_050
    )


def test_mels_in_either_orientation(trained):
    vocoder = lt_tts.load(trained)
    mel = vocoder.mel(np.resize(speech(), 600_000), 22_050)  # several chunks
    for name, saved in {
        "plain": mel,
        "transposed": mel.T.astype("float64"),
        "batched": mel[None],
    }.items():
        np.save(name, saved)
        command("vocode", trained, f"{name}.npy", "-o", "out")
        np.testing.assert_allclose(
            soundfile.read(f"out/{name}.wav")[0], vocoder.decode(mel), atol=1e-4
        )


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_square_mel_is_read_like_the_other_files(trained, is_transposed):
    vocoder = lt_tts.load(trained)
    mel = vocoder.mel(speech(), 22_050)
    square = mel[:, : len(mel)]
    for name, saved in {"square": square, "short": mel[:, :9]}.items():
        np.save(name, saved.T if is_transposed else saved)
    assert not command("vocode", trained, "square.npy", "short.npy", "-o", "out").err
    written = soundfile.read("out/square.wav")[0]
    np.testing.assert_allclose(written, vocoder.decode(square), atol=1e-4)


def test_bad_files_are_reported_and_the_rest_are_vocoded(trained):
    write(Path("in/good.wav"), speech())
    Path("in/text.wav").write_text("not audio")
    Path("in/cut.wav").write_bytes(Path("in/good.wav").read_bytes()[:20_000])
    with Path("in/archive.npy").open("wb") as file:
        np.savez(file, np.zeros((80, 9)))
    np.save("in/narrow", np.zeros((40, 9)))
    np.save("in/objects", np.array([{}]))
    err = command("vocode", trained, "in", "-o", "out", status=2).err
    for message in (
        "text.wav cannot be read",
        "narrow.npy: The mels have shape (40, 9)",
        "objects.npy: ",
        "cut.wav is truncated",
        "archive.npy: This is an archive",
    ):
        assert message in err
    assert [path.name for path in Path("out").iterdir()] == ["good.wav"]


def test_nothing_is_overwritten_by_mistake(trained):
    original = write(Path("a/same.wav"), speech()).read_bytes()
    write(Path("b/same.flac"), speech())
    assert "would be overwritten" in command("vocode", trained, "a", "-o", "a", status=2).err
    assert "would both become" in command("vocode", trained, "a", "b", "-o", "out", status=2).err
    assert "--overwrite" in command("vocode", trained, "b", "-o", "a", status=2).err
    assert Path("a/same.wav").read_bytes() == original
    command("vocode", trained, "b", "-o", "a", "--overwrite")
    command("vocode", trained, "b", "-o", "a")
    assert Path("a/same.wav").read_bytes() != original


def test_it_imports_no_training_library(trained):
    arguments = ["-m", "lt_tts", "vocode", str(trained), str(DEMO_CLIPS[0]), "-o", "out"]
    output = run([sys.executable, "-X", "importtime", *arguments], PYTHONPATH=str(ROOT))
    imported = {line.rpartition("|")[2].strip() for line in output.splitlines()}
    assert "torch" in imported
    assert not imported & {"lightning", "hydra", "wandb"}
