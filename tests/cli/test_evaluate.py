"""Tests for `lt-tts evaluate`."""

import base64
import io
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pystoi
import pytest
import soundfile

import lt_tts
from tests.cli.commands import ROOT, command, metric, train
from tests.recognition import read_test_rows, train_recognition

DEMO = ROOT / "lt_tts/data/demo"


class Page(HTMLParser):
    """The tags and the text of an HTML file."""

    def __init__(self, path="evaluation.html"):
        super().__init__()
        self.tags = []
        self.text = []
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text.append(data.strip())

    def sources(self, tag):
        return [attributes["src"] for name, attributes in self.tags if name == tag]


def evaluate_json(*arguments):
    """Run `lt-tts evaluate --json`, and return its parsed output."""
    return json.loads(command("evaluate", *arguments, "--json").out)


def edit_distance(reference, hypothesis):
    """Return the Levenshtein distance between two sequences."""
    row = list(range(len(hypothesis) + 1))
    for reference_item in reference:
        previous_row = row
        row = [previous_row[0] + 1]
        for index, hypothesis_item in enumerate(hypothesis):
            substitution = previous_row[index] + (reference_item != hypothesis_item)
            row.append(min(row[-1] + 1, previous_row[index + 1] + 1, substitution))
    return row[-1]


def test_compares_recognizers_on_test_split(recognition):
    good = recognition("rnnt")
    data = [f"data.path={good.parent / 'tones'}", f"data.test_ids={good.parent / 'test.txt'}"]
    train_recognition("rnnt", *data, "run_dir=poor", "trainer.max_steps=30")
    report = evaluate_json(good, "poor")
    assert report["summary"].startswith("12 utterances")
    assert report["cautions"] == []
    references = {row["id"]: row["text"] for row in read_test_rows(good)}
    for model in report["models"]:
        hypotheses = {item["id"]: item["heard"] for item in model["utterances"]}
        for name, tokenize in (("wer", str.split), ("cer", list)):
            errors = sum(
                edit_distance(tokenize(references[key]), tokenize(hypotheses[key]))
                for key in references
            )
            expected = errors / sum(len(tokenize(text)) for text in references.values())
            assert model["scores"][name] == pytest.approx(expected)
            assert list(metric(model["name"], f"test/{name}").values()) == pytest.approx([expected])
    rows = zip(*(model["utterances"] for model in report["models"]), strict=True)
    worst = [max(item["scores"]["wer"] for item in row) for row in rows]
    assert worst == sorted(worst, reverse=True)
    header, wer, _ = command("evaluate", good, "poor").out.splitlines()[1:]
    assert header.split() == [str(good), "poor"]
    assert f"{report['models'][1]['scores']['wer']:.1%}" in wer


def test_training_utterances_are_excluded_or_reported(recognition):
    folder = recognition("speaker_id")
    moved_corpus = shutil.copytree(folder.parent / "tones", Path("elsewhere"))
    report = evaluate_json(folder, "--data", moved_corpus)
    assert report["summary"].startswith("12 utterances")
    assert report["models"][0]["scores"] == {"accuracy": 1, "f1": 1}
    Path("ids.txt").write_text("".join(f"u{number}\n" for number in range(30)))
    assert "were trained on" in evaluate_json(folder, "--ids", "ids.txt")["cautions"][0]
    command("export", folder, "-o", "export")
    assert "--data" in command("evaluate", "export", status=2).err
    assert (
        "no record" in evaluate_json("export", "--data", moved_corpus, "--limit", 2)["cautions"][0]
    )


def test_page_is_self_contained_and_escapes_text(recognition):
    rows = read_test_rows(recognition("rnnt"))[:3]
    markup = "<script>bad()</script> <img src=x> & <b>"
    Path("corpus").mkdir()
    for row in rows:
        shutil.copy(row["path"], "corpus")
    lines = (f"{row['id']}|<i>me</i>|{markup}\n" for row in rows)
    Path("corpus/metadata.csv").write_text("id|speaker|text\n" + "".join(lines))
    shutil.copytree(recognition("rnnt"), "<u>run")
    command("evaluate", "<u>run", "--data", "corpus", "--players", 2)
    page = Page()
    assert page.text.count(markup) == 3
    assert "<i>me</i>" in page.text
    assert "<u>run" in page.text
    assert not {"script", "i", "u", "link", "a"} & {tag for tag, _ in page.tags}
    assert [source[:11] for source in page.sources("img")] == ["data:image/"] * 2
    for source in page.sources("audio"):
        played = soundfile.read(io.BytesIO(base64.b64decode(source.partition(",")[2])))[0]
        candidates = [row["audio"] for row in rows if len(row["audio"]) == len(played)]
        assert any(np.allclose(played, audio, atol=1e-4) for audio in candidates)
    assert len(page.sources("audio")) == 2


def test_vocoder_scores_match_validation_and_pystoi():
    train("run_dir=run", "data.max_evaluation_seconds=20")
    report = evaluate_json("run", "--scores", "mel_l1,stoi")
    [model] = report["models"]
    assert "were used for validation" in report["cautions"][0]
    assert model["scores"]["mel_l1"] == pytest.approx(metric("run", "val/mel_l1")[4], rel=1e-3)
    [utterance] = model["utterances"]
    real, rate = soundfile.read(DEMO / f"wavs/{utterance['id']}.flac")
    expected = pystoi.stoi(real, lt_tts.load("run").vocode(real, rate), rate)
    assert model["scores"]["stoi"] == pytest.approx(expected, abs=1e-3)
    assert len(Page().sources("audio")) == len(Page().sources("img")) == 2


def test_invalid_arguments_are_reported(recognition, trained):
    Path("mine.html").write_text("<p>My own page")
    recognizer = recognition("rnnt")
    for arguments, message in [
        ((recognizer, trained), "one kind"),
        ((recognizer, "--whisper", "any"), "is for a voice"),
        ((trained, "--scores", "stio"), "stoi"),
        ((recognizer, "-o", "mine.html"), "another -o"),
        ((recognizer, "--limit", 0), "--limit"),
    ]:
        assert message in command("evaluate", *arguments, status=2).err
    assert Path("mine.html").read_text() == "<p>My own page"
