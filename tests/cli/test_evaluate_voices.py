"""Tests for `lt-tts evaluate` on voices, with no network."""

import json
import shutil
from pathlib import Path

import pytest

from lt_tts.evaluation.findings import compare_with_base
from lt_tts.evaluation.report import RECORDINGS, ScoredUtterance, UtteranceResult
from tests.cli.commands import command, metric
from tests.cli.test_evaluate import Page, evaluate_json
from tests.speech import speech, write
from tests.voices import train_voice

pytestmark = pytest.mark.usefixtures("offline")

BUILT_IN = ["identity", "intonation", "pace"]
QUICK = ["--limit", 1, "--players", 0, "--scores", "pace"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Return a folder with the run `base`, and the run `tuned` that started from it."""
    home = tmp_path_factory.mktemp("evaluate")
    data = ["data.validation_size=3", "data.batch_size=1", "data.text.phonemes=false"]
    train_voice("conv_voice", *data, f"run_dir={home / 'base'}")
    scores = f"scores.names=[{','.join(BUILT_IN)}]", "checkpoint.monitor=val/identity"
    train_voice(
        "conv_voice", *data, *scores, f"run_dir={home / 'tuned'}", f"init_from={home / 'base'}"
    )
    return home


def test_voice_base_and_recordings_are_scored_without_downloads(runs):
    report = evaluate_json(runs / "tuned")
    [model] = report["models"]
    [base] = report["bases"]
    assert (base["name"], base["base_of"]) == (str(runs / "base"), [str(runs / "tuned")])
    assert list(model["scores"]) == list(base["scores"]) == list(report["scales"]) == BUILT_IN
    assert any("wer and cer are left out" in caution for caution in report["cautions"])

    recorded = report["recordings"]["scores"]
    assert recorded == {"identity": pytest.approx(1, abs=0.3), "intonation": 1, "pace": 1}
    assert model["scores"]["identity"] < 0.3
    [validated] = metric(runs / "tuned", "val/recorded_identity").values()
    assert validated == pytest.approx(recorded["identity"], abs=0.05)
    assert all(metric(runs / "tuned", f"val/{name}") for name in BUILT_IN)

    page = Page()
    assert len(page.sources("audio")) == 9
    assert set(report["scales"].values()) < set(page.text)


def test_table_has_the_voice_then_its_base_then_the_recordings(runs):
    lines = command("evaluate", runs / "tuned", *QUICK).out.splitlines()
    assert lines[1].split() == f"{runs / 'tuned'} {runs / 'base'} (base) (the recordings)".split()
    assert lines[2].split()[::3] == ["pace", "1.00"]
    assert lines[4].startswith("pace  How long")


def test_base_can_be_left_out_named_or_evaluated_itself(runs):
    tuned = runs / "tuned"
    assert evaluate_json(tuned, *QUICK, "--no-base")["bases"] == []
    [base] = evaluate_json(runs / "base", *QUICK, "--base", tuned)["bases"]
    assert base["name"] == str(tuned)
    assert "(base)" not in command("evaluate", tuned, tuned / "../base", *QUICK).out
    assert "nowhere" in command("evaluate", tuned, *QUICK, "--base", "nowhere", status=2).err


def test_missing_base_is_a_note(runs):
    shutil.move(runs / "base", "moved")
    try:
        report = evaluate_json(runs / "tuned", *QUICK)
    finally:
        shutil.move("moved", runs / "base")
    assert report["bases"] == []
    assert any("cannot be loaded. --base" in caution for caution in report["cautions"])


@pytest.mark.parametrize(
    ("imported_from", "step", "note"),
    [
        ("piper:en_US-john-medium (en_US)", 2, "because piper:en_US-john-medium cannot be loaded"),
        ("someone/something", 2, "It is someone/something. Say where"),
        ("piper:en_US-john-medium", 0, None),  # An imported voice is not its own base.
    ],
)
def test_base_of_an_export_is_the_published_voice(runs, tones, imported_from, step, note):
    command("export", runs / "tuned", "-o", "export")
    config = Path("export/config.json")
    changes = {"imported_from": imported_from, "step": step}
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    cautions = evaluate_json("export", "--data", tones, *QUICK)["cautions"]
    notes = [caution for caution in cautions if caution.startswith("The base")]
    assert [note in text for text in notes] == ([True] if note else [])


def test_score_that_cannot_be_computed(runs):
    assert "whisper" in command("evaluate", runs / "base", "--scores", "wer", status=2).err
    write(Path("few/a.wav"), speech()[:30_000])
    Path("few/metadata.csv").write_text("a|Only one.\n")
    result = command("evaluate", runs / "base", "--data", "few", "--scores", "identity")
    assert "1 utterances have no identity" in result.err


def test_pace_cannot_rank_checkpoints():
    assert "best at 1" in train_voice("conv_voice", "checkpoint.monitor=val/pace", status=2).err


def test_differences_from_the_base_are_put_in_words():
    def compare(count, clone, base):
        scored = []
        for index in range(count):
            wobble = 0.05 * (-1) ** index
            results = {}
            for name, values, sign in (("clone", clone, 1), ("base", base, -1)):
                pairs = zip(BUILT_IN, values, strict=True)
                results[name] = UtteranceResult(
                    {key: (value + sign * wobble, 1) for key, value in pairs}
                )
            results[RECORDINGS] = UtteranceResult(dict.fromkeys(BUILT_IN, (1, 1)))
            scored.append(ScoredUtterance(None, results))
        return compare_with_base(scored, "clone", "base")

    assert compare(8, clone=(0.8, 0.52, 0.7), base=(0.2, 0.5, 1.1)) == (
        "Compared with its base, clone is closer to the speaker in identity, and further from the "
        "speaker in pace, and not clearly different in intonation."
    )
    better = {"clone": (0.8, 0.7, 1), "base": (0.2, 0.3, 0.8)}
    assert compare(8, **better).endswith("closer to the speaker in identity, intonation and pace.")
    assert compare(4, **better) is None
