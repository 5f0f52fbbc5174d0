"""Recognizers and classifiers, from training to their use."""

import csv
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soxr
import torch

import lt_tts
from tests.cli.commands import TRAIN, command, load_weights, metric, run, saved_steps, train
from tests.recognition import read_test_rows, tiny_recognition, train_recognition
from tests.speech import write
from tests.voices import RATE, tone_corpus

MODELS = ["rnnt", "speaker_id"]


def test_a_recognizer_learns_and_reports_its_errors(recognition):
    folder = recognition("rnnt")
    assert metric(folder, "test/cer")[400] < 0.1
    for name in ("train/wer", "train/cer", "val/wer", "val/cer", "val/loss"):
        values = metric(folder, name)
        assert list(values) == [100, 200, 300, 400]
        assert values[400] < values[100]
    assert any("wer" in path.name for path in (folder / "checkpoints").iterdir())
    [table] = sorted(folder.glob("samples/*/transcripts.csv"))[-1:]
    assert [list(row) for row in csv.DictReader(table.open())] == [["id", "said", "heard"]] * 2


def test_a_classifier_learns_and_reports_each_class(recognition):
    folder = recognition("speaker_id")
    assert metric(folder, "test/accuracy")[60] == metric(folder, "test/f1")[60] == 1
    rows = list(csv.reader((folder / "test/classes.csv").open()))
    assert [(row[0], float(row[3]), row[4]) for row in rows[1:3]] == [
        ("high", 1, "6"),
        ("low", 1, "6"),
    ]
    assert (folder / "test/confusion.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("beam", [1, 4])
def test_transcribe_prints_a_line_for_each_file(recognition, beam):
    folder = recognition("rnnt")
    rows = read_test_rows(folder)
    out = command("transcribe", folder, *(row["path"] for row in rows), "--beam", beam).out
    transcripts = dict(line.split("\t") for line in out.splitlines())
    assert list(transcripts) == [row["id"] for row in rows]
    assert sum(transcripts[row["id"]] == row["text"] for row in rows) >= 8


def test_classify_takes_folders_and_goes_on_past_a_bad_file(recognition):
    folder = recognition("speaker_id")
    for row in read_test_rows(folder)[:2]:
        write(
            Path(f"takes/{row['speaker']}/a.flac"),
            soxr.resample(row["audio"], RATE, 44_100),
            44_100,
        )
    Path("takes/broken.wav").write_text("no audio")
    result = command("classify", folder, "takes", status=2)
    lines = [line.split("\t") for line in result.out.splitlines()]
    assert [line[:2] for line in lines] == [["high/a", "high"], ["low/a", "low"]]
    assert all(0.5 < float(line[2]) <= 1 for line in lines)
    assert "broken.wav" in result.err


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize(("chunk", "rate"), [(37, RATE), (1000, RATE), (700, 22_050)])
def test_streamed_transcript_ends_equal_to_the_offline_one(recognition, beam, chunk, rate):
    folder = recognition("rnnt")
    recognizer = lt_tts.load(folder)
    for row in read_test_rows(folder)[:3]:
        audio = soxr.resample(row["audio"], RATE, rate)
        chunks = (audio[start : start + chunk] for start in range(0, len(audio), chunk))
        partial = list(recognizer.transcribe_stream(chunks, rate, beam=beam))
        assert partial[-1] == recognizer.transcribe(audio, rate, beam=beam)
        assert len(set(partial)) > 2
        assert beam > 1 or all(partial[-1].startswith(item) for item in partial)


def test_a_model_of_another_kind_is_named(recognition, trained):
    recognizer, classifier = map(recognition, MODELS)
    wav = read_test_rows(recognizer)[0]["path"]
    assert "classifier" in command("transcribe", classifier, wav, status=2).err
    assert "recognizer" in command("vocode", recognizer, wav, "-o", "out", status=2).err
    assert "not a vocoder" in train(f"init_from={recognizer}", status=2).err
    assert "not a recognizer" in train_recognition("rnnt", f"init_from={trained}", status=2).err
    assert "needs two or more" in train_recognition("speaker_id", status=2).err


@pytest.mark.parametrize("model", MODELS)
def test_a_resumed_run_has_the_same_weights(model, tones):
    options = f"data.path={tones}", "model.score_every_n_steps=2"
    options += ("model.update.schedule.length=7",)
    train_recognition(model, *options, "run_dir=whole", "trainer.max_steps=7")
    for steps in (3, 7):
        train_recognition(model, *options, "run_dir=parts", f"trainer.max_steps={steps}")
    whole, parts = (next(Path(n).glob("checkpoints/step-00000007*")) for n in ("whole", "parts"))
    torch.testing.assert_close(load_weights(whole), load_weights(parts), rtol=0, atol=0)


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("model", MODELS)
def test_mixed_precision_gives_nearly_the_same_loss(model, precision, tones):
    for name in ("32-true", precision):
        train_recognition(
            model, f"data.path={tones}", f"run_dir={name}", f"trainer.precision={name}"
        )
    exact, mixed = (metric(name, "val/loss")[2] for name in ("32-true", precision))
    assert mixed == pytest.approx(exact, rel=0.1)


@pytest.mark.slow
def test_two_ranks_train_a_recognizer(tones):
    options = f"data.path={tones}", "data.validation_size=1", "model.score_every_n_steps=1"
    run([*TRAIN, *tiny_recognition("rnnt", *options, "run_dir=run", "trainer.devices=2")])
    assert saved_steps("run") == [2]
    assert metric("run", "train/cer")[2] > 0 < metric("run", "val/cer")[2]


def test_fine_tuning_matches_symbols_and_classes_by_name(recognition):
    corpus = tone_corpus(Path("other"), speakers=("alto", "high", "low"), letters="bcde")
    for model in MODELS:
        options = f"data.path={corpus}", f"init_from={recognition(model)}", "model.optimizer.lr=0"
        train_recognition(model, *options, f"run_dir={model}")
    audio = read_test_rows(recognition("rnnt"))[0]["audio"]
    before, after = (lt_tts.load(item) for item in (recognition("rnnt"), "rnnt"))
    assert after.transcribe(audio, RATE) == before.transcribe(audio, RATE)
    before, after = (
        lt_tts.load(item).probabilities(audio, RATE)
        for item in (recognition("speaker_id"), "speaker_id")
    )
    assert set(after) == {"alto", "high", "low"}
    assert after["high"] / after["low"] == pytest.approx(before["high"] / before["low"], rel=1e-3)


def test_exports_give_the_same_predictions_as_their_runs(recognition):
    audio = read_test_rows(recognition("rnnt"))[0]["audio"]
    for model, method in zip(MODELS, ("transcribe", "probabilities"), strict=True):
        command("export", recognition(model), "-o", model)
        answers = [
            getattr(lt_tts.load(m), method)(audio, RATE) for m in (model, recognition(model))
        ]
        assert answers[0] == answers[1]


@pytest.mark.peers
def test_a_classifiers_graph_gives_its_probabilities(recognition):
    command("export", recognition("speaker_id"), "-o", "out", "--onnx")
    classifier, graph = lt_tts.load("out"), onnxruntime.InferenceSession("out/model.onnx")
    for audio in (read_test_rows(recognition("speaker_id"))[0]["audio"], np.full(10, 0.1)):
        [[probabilities]] = graph.run(None, {"mel": classifier.mel(audio, RATE)[None]})
        expected = classifier.probabilities(audio, RATE)
        assert dict(zip(classifier.classes, probabilities, strict=True)) == pytest.approx(
            expected, abs=1e-4
        )


@pytest.mark.peers
def test_a_plain_loop_over_a_recognizers_graphs_transcribes(recognition):
    command("export", recognition("rnnt"), "-o", "out", "--onnx")
    recognizer = lt_tts.load("out")
    encoder, predictor, joint = (
        onnxruntime.InferenceSession(f"out/{name}.onnx")
        for name in ("encoder", "predictor", "joint")
    )
    stride = encoder.get_inputs()[0].shape[2]
    for row in read_test_rows(recognition("rnnt"))[:3]:
        state, history = (
            np.zeros(g.get_inputs()[1].shape, "float32") for g in (encoder, predictor)
        )
        predicted, history = predictor.run(None, {"symbol": np.array([0]), "state": history})
        mel, text = recognizer.mel(row["audio"], RATE)[None], ""
        for start in range(0, mel.shape[2], stride):
            encoded, state = encoder.run(
                None, {"mel": mel[..., start : start + stride], "state": state}
            )
            while True:
                [logits] = joint.run(None, {"encoded": encoded, "predicted": predicted})
                symbol = logits.argmax()
                if symbol == 0:
                    break
                text += recognizer.symbols[symbol]
                inputs = {"symbol": np.array([symbol]), "state": history}
                predicted, history = predictor.run(None, inputs)
        assert " ".join(text.split()) == recognizer.transcribe(row["audio"], RATE) != ""
