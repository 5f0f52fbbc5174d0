"""A clone from a few minutes of speech, which may have been recorded in several sittings."""

import shutil
from pathlib import Path

import pytest

from lt_tts.artifacts.models import find_model
from lt_tts.evaluation.selection import DataOptions, select_utterances
from tests.cli.commands import metric
from tests.cli.test_evaluate import evaluate_json
from tests.progress import record_progress
from tests.vits import adapt
from tests.voices import tone_corpus

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("offline")]


def record_sittings():
    """Write 20 utterances of one speaker to two folders, whose lists name no speaker."""
    rows = (tone_corpus(Path("all"), 20, ("me",)) / "metadata.csv").read_text().splitlines()[1:]
    for folder, part in (("me", rows[:12]), ("more", rows[12:])):
        Path(folder).mkdir()
        for row in part:
            name, _, text = row.split("|")
            shutil.copy(f"all/wavs/{name}.wav", folder)
            Path(folder, f"{name}.txt").write_text(text)


def test_evaluate_repeats_the_scores_of_a_clone_from_two_sittings(vits):
    record_sittings()
    scores = "scores.names=[identity,pace]"
    adapt("data.path=[me,more]", f"init_from={vits}", "run_dir=run", scores)
    shutil.copy("me/u0.txt", "me/later.txt")
    shutil.copy("all/wavs/u0.wav", "me/later.wav")
    with Path("me/later.wav").open("r+b") as file:
        file.seek(1000)
        file.write(b"other")

    report = evaluate_json("run", "--scores", "identity,pace")
    [model] = report["models"]
    assert len(model["utterances"]) == 5
    assert [base["name"] for base in report["bases"]] == [str(vits)]
    for name in ("identity", "pace"):
        assert model["scores"][name] == pytest.approx(metric("run", f"val/{name}")[4], abs=1e-3)


def test_evaluate_skips_the_recordings_that_were_left_out_for_faults(vits):
    tone_corpus(Path("me"), 12, ("me",))
    adapt("data.path=me", f"init_from={vits}", "run_dir=run")
    model = find_model("run")
    checksums = model.header["checksums"]
    checksums["left_out"], checksums["validation"] = checksums["validation"].tensor_split([1])
    selection = select_utterances({"run": model}, DataOptions([Path("me")]))
    assert len(selection.utterances) == len(checksums["validation"]) == 3


def test_a_run_from_before_the_larger_validation_split_keeps_its_own(vits, monkeypatch):
    tone_corpus(Path("me"), 12, ("me",))
    options = ("data.path=me", f"init_from={vits}")
    with monkeypatch.context() as patch:
        patch.setattr("lt_tts.data.split_choice.MIN_CLONE_VALIDATION_SIZE", 1)
        patch.setattr("lt_tts.data.split_choice.separate_takes", lambda split: split)
        adapt(*options, "run_dir=old")
    adapt(*options, "run_dir=new")
    for steps in (5, 6):
        for folder, sizes in (("old", "11 training, 1 val"), ("new", "8 training, 4 val")):
            out = adapt(*options, f"run_dir={folder}", f"trainer.max_steps={steps}").out
            assert sizes in out
            assert f"Resuming from step {steps - 1}" in out


def test_refusal_of_several_speakers_says_how_to_merge_them(vits):
    record_sittings()
    options = ("data.path=[me,more]", f"init_from={vits}", "data.speaker_folders=true")
    assert "data.speaker_folders=false" in adapt(*options, status=2).err


def test_slow_stages_report_progress(vits, monkeypatch):
    fractions = record_progress(monkeypatch)
    tone_corpus(Path("me"), 6, ("me",))
    Path("test.txt").write_text("u0\nu1\n")
    test_split = ("data.test_ids=test.txt", "data.validation_batch_size=1")
    adapt("data.path=me", f"init_from={vits}", "run_dir=run", *test_split, "validate_at_start=true")
    assert {0.5, 1} <= set(fractions["Scoring the test split"])
    assert fractions["Scoring the validation split"][-1] == 1
    assert fractions["Measuring the speaker's pitch and rhythm"][-1] == 1
