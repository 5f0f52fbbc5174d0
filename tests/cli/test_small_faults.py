"""Inputs that once gave a wrong result in silence, or a poor message."""

from pathlib import Path

import pytest
import torch

from lt_tts.audio.stft import reflect
from lt_tts.data.held_out import read_test_ids
from lt_tts.data.readers import read_corpus
from lt_tts.engine import Table
from lt_tts.engine.publishing import publish_media
from tests.cli.commands import command, metric, train, weights_in
from tests.engine.toys import build, examples, fit
from tests.voices import tone_corpus


def with_third_column(value):
    tone_corpus(Path("c"), 7)
    texts = [f"Bad {'cab ' * n}ace." for n in range(7)]
    Path("c/metadata.csv").write_text(
        "".join(f"u{n}|{t}|{value(t)}\n" for n, t in enumerate(texts))
    )


def test_lengths_are_not_speakers():
    with_third_column(len)
    assert {each.speaker for each in read_corpus(Path("c")).utterances} == {None}
    with_third_column(lambda text: 3 * len(text))
    assert "the 7 utterances have 7 speakers" in command("check", "c").out


@pytest.mark.parametrize(
    "line", ["u1,u2,u3", "u1 u2 u3", "['u1', 'u2', 'u3']", "u1.wav; u2.wav; u3.wav"]
)
def test_ids_on_one_line_are_all_held_out(line, tones):
    Path("ids.txt").write_text(line)
    assert read_test_ids(Path("ids.txt"), read_corpus(tones).utterances) == {"u1", "u2", "u3"}


def test_a_name_is_no_formula():
    publish_media({"a": Table(["name", "x"], [["=1+1", -2]])}, Path(), [], 0)
    assert Path("a.csv").read_text() == "name,x\n'=1+1,-2\n"


@pytest.mark.parametrize(
    ("override", "message"),
    [("data.mel.sample_rate=16", "in hertz"), ("trainer.max_time=0s", "max_time is 0")],
)
def test_a_setting_that_cannot_be_meant_is_refused(override, message):
    assert message in train(override, status=2).err


def test_a_resume_between_logging_steps_logs_the_same_means():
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


def test_a_generator_whose_buffer_is_constant_runs_once_a_step():
    task, calls = build("gan", update_order="discriminator_first"), []
    task.generator.register_buffer("constant", torch.ones(2))
    task.generator.register_forward_hook(lambda *_: calls.append(1))
    fit(task, examples(8), max_steps=3)
    assert len(calls) == 3


def test_deterministic_mode_reflects_without_torchs_padding_and_trains_the_same():
    train("run_dir=usual")
    x = torch.randn(2, 3, 9)
    try:
        with torch.profiler.profile() as profile:
            train("run_dir=strict", "trainer.deterministic=true", "trainer.max_steps=4")
        for sizes in ((0, 3), (2, 0), (8, 8)):
            assert torch.equal(reflect(x, *sizes), torch.nn.functional.pad(x, sizes, "reflect"))
    finally:
        torch.use_deterministic_algorithms(False)
    assert not [e.key for e in profile.key_averages() if "reflection_pad1d_backward" in e.key]
    torch.testing.assert_close(weights_in("strict"), weights_in("usual"), atol=1e-3, rtol=0)
