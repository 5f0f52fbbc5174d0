"""Planning a recogniser's or a classifier's run."""

from collections.abc import Mapping, Sequence
from typing import Any

from lt_tts.cli.training import resume
from lt_tts.cli.training.initial_weights import (
    load_initial_weights,
    seed_weights,
    warn_of_other_mels,
)
from lt_tts.cli.training.named_rows import with_rows_moved
from lt_tts.cli.training.setup import Request, Setup
from lt_tts.data.classifier_corpus import ClassifierCorpus
from lt_tts.data.listening import ListeningData
from lt_tts.data.recognizer_corpus import RecognizerCorpus
from lt_tts.data.recordings import Recordings
from lt_tts.data.utterance_batches import collate
from lt_tts.engine import Seq2SeqModule
from lt_tts.errors import UserError
from lt_tts.networks.listeners.base import Listener
from lt_tts.tasks.listener_builder import build_classifier, build_recognizer
from lt_tts.text.alphabet import Alphabet


def set_up_recognizer(request: Request) -> Setup:
    config, seed = request.config, request.config["seed"]
    request.require_initial("recognizer")
    inherits = request.earlier if config["init_from"] else None
    earlier = Alphabet.from_header(inherits.header["text"]) if inherits else None
    corpus = RecognizerCorpus(request.data, request.inherited_mel, earlier)
    recordings, alphabet = corpus.recordings, corpus.alphabet
    identity = recordings.identity(lambda utterance: utterance.text)
    if request.resumed:
        resume.require_same_data(request.resumed, recordings.mel, identity)
        resume.require_same_text(request.resumed, alphabet.to_header())
    data = ListeningData(recordings, recordings.split, corpus.targets, request.data, seed)
    seed_weights(seed)
    task = build_recognizer(request.model, recordings.mel, alphabet, seed)
    longest = max(clip.length for clip in data.train) / recordings.mel.sample_rate
    task._description["longest_seconds"] = longest
    _initialise(task, request, recordings, data, {"symbols": alphabet.symbols})
    return Setup(
        task,
        data,
        recordings,
        identity,
        has_validation=bool(data.validation),
        has_test=bool(data.test),
        sample_batch=_sample_batch(data, config["samples"]["count"]),
        usage=lambda folder: f"lt-tts transcribe {folder} some.wav",
    )


def set_up_classifier(request: Request) -> Setup:
    seed = request.config["seed"]
    request.require_initial("classifier")
    corpus = ClassifierCorpus(request.data, request.inherited_mel)
    recordings = corpus.recordings
    identity = recordings.identity(corpus.label_of)
    if request.resumed:
        resume.require_same_data(request.resumed, recordings.mel, identity)
    data = ListeningData(recordings, corpus.split, corpus.targets, request.data, seed)
    seed_weights(seed)
    task = build_classifier(request.model, recordings.mel, corpus.classes, seed)
    task._description["label"] = request.data.label
    _require_right_end(task, request.config["checkpoint"])
    _initialise(task, request, recordings, data, {"classes": corpus.classes})
    return Setup(
        task,
        data,
        recordings,
        identity,
        has_validation=bool(data.validation),
        has_test=bool(data.test),
        sample_batch=None,
        usage=lambda folder: f"lt-tts classify {folder} some.wav",
    )


def _initialise(
    task: Seq2SeqModule,
    request: Request,
    recordings: Recordings,
    data: ListeningData,
    tables: Mapping[str, Sequence[str]],
) -> None:
    if request.initial:
        source = with_rows_moved(request.initial, task.network, tables)
        strict = request.config["init_strict"]
        load_initial_weights({"network": task.network}, source, strict=strict)
        warn_of_other_mels(request.earlier_mel, recordings.mel)
    # Weights go with the scale that they were trained on.
    if request.earlier_mel != recordings.mel and isinstance(task.network, Listener):
        task.network.calibrate(recordings.mel, data.typical_frames())


def _sample_batch(data: ListeningData, count: int) -> dict[str, Any] | None:
    """Validation utterances, made up to `count` with training ones."""
    examples = data.examples([*data.validation[:count], *data.train[:count]][:count])
    rows = [examples[index] for index in range(len(examples))]
    for row in rows[len(data.validation) :]:
        row["id"] = f"train_{row['id']}"
    return collate(rows) if rows else None


def _require_right_end(task: Seq2SeqModule, section: Mapping[str, Any]) -> None:
    for name, metric in task.score_metrics.items():
        best = {True: "max", False: "min", None: section["mode"]}[metric.higher_is_better]  # type: ignore[index]
        if section["monitor"] == f"val/{name}" and section["mode"] != best:
            raise UserError(
                f"The worst val/{name} would be kept as the best. Set checkpoint.mode={best}."
            )
