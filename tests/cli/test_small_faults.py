"""Unusual inputs and settings that must not give a wrong result silently."""

from pathlib import Path

import pytest
import torch

from lt_tts.audio.stft import reflect_pad
from lt_tts.data.readers import read_corpus
from lt_tts.data.split import read_test_ids
from lt_tts.engine import Table
from lt_tts.engine.media import log_media
from tests.cli.commands import command, load_weights, metric, train
from tests.engine.toys import build, examples, fit
from tests.voices import tone_corpus


def write_corpus_with_third_column(make_value):
    """Write a corpus whose list has a third column that is computed from utterance text."""
    tone_corpus(Path("c"), 7)
    rows = []
    for number in range(7):
        text = f"Bad {'cab ' * number}ace."
        rows.append(f"u{number}|{text}|{make_value(text)}\n")
    Path("c/metadata.csv").write_text("".join(rows))


def test_column_of_lengths_is_not_read_as_speakers():
    write_corpus_with_third_column(len)
    assert {utterance.speaker for utterance in read_corpus(Path("c")).utterances} == {None}
    write_corpus_with_third_column(lambda text: 3 * len(text))
    assert "the 7 utterances have 7 speakers" in command("check", "c").out


@pytest.mark.parametrize(
    "line", ["u1,u2,u3", "u1 u2 u3", "['u1', 'u2', 'u3']", "u1.wav; u2.wav; u3.wav"]
)
def test_ids_on_one_line_are_all_held_out(line, tones):
    Path("ids.txt").write_text(line)
    assert read_test_ids(Path("ids.txt"), read_corpus(tones).utterances) == {"u1", "u2", "u3"}


def test_table_cell_is_not_saved_as_a_formula():
    log_media({"a": Table(["name", "x"], [["=1+1", -2]])}, Path(), [], 0)
    assert Path("a.csv").read_text() == "name,x\n'=1+1,-2\n"


@pytest.mark.parametrize(
    ("override", "message"),
    [("data.mel.sample_rate=16", "in hertz"), ("trainer.max_time=0s", "max_time is 0")],
)
def test_implausible_setting_is_refused(override, message):
    assert message in train(override, status=2).err


def test_resume_between_logging_steps_logs_the_same_means():
    for folder, steps in (("whole", 4), ("parts", 3), ("parts", 4)):
        train(
            f"run_dir={folder}",
            f"trainer.max_steps={steps}",
            "trainer.log_every_n_steps=4",
            "samples.count=1",
        )
    for name in ("train/generator_loss", "optim/generator_grad_norm"):
        assert metric("parts", name)[4] == metric("whole", name)[4]
    assert Path("parts/losses.png").read_bytes().startswith(b"\x89PNG")


def test_generator_with_a_constant_buffer_runs_once_per_step():
    task = build("gan", update_order="discriminator_first")
    calls = []
    task.generator.register_buffer("constant", torch.ones(2))
    task.generator.register_forward_hook(lambda *_: calls.append(1))
    fit(task, examples(8), max_steps=3)
    assert len(calls) == 3


def test_deterministic_mode_avoids_reflection_pad_and_trains_the_same():
    train("run_dir=usual")
    x = torch.randn(2, 3, 9)
    try:
        with torch.profiler.profile() as profile:
            train("run_dir=strict", "trainer.deterministic=true", "trainer.max_steps=4")
        for sizes in ((0, 3), (2, 0), (8, 8)):
            assert torch.equal(reflect_pad(x, *sizes), torch.nn.functional.pad(x, sizes, "reflect"))
    finally:
        torch.use_deterministic_algorithms(False)
    assert not [
        event.key for event in profile.key_averages() if "reflection_pad1d_backward" in event.key
    ]
    torch.testing.assert_close(load_weights("strict"), load_weights("usual"), atol=1e-3, rtol=0)
