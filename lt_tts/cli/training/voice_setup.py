"""Planning a voice's run."""

import shlex
from collections.abc import Mapping
from typing import Any

import torch

from lt_tts.cli.training import resume
from lt_tts.cli.training.initial_weights import (
    load_initial_weights,
    seed_weights,
    warn_of_other_mels,
)
from lt_tts.cli.training.named_rows import with_rows_moved
from lt_tts.cli.training.setup import Request, Setup
from lt_tts.data.voice import VoiceData
from lt_tts.data.voice_corpus import VoiceCorpus
from lt_tts.errors import UserError, require_choice
from lt_tts.tasks.voice_builder import build_voice
from lt_tts.text.reader import TextReader


def set_up_voice(request: Request) -> Setup:
    config, seed = request.config, request.config["seed"]
    request.require_initial("voice")
    if request.data.durations is not None and request.model["network"]["name"] == "tacotron2":
        raise UserError("Tacotron 2 has no use for data.durations. Leave it out.")
    inherits = request.earlier if config["init_from"] else None
    earlier_reader = TextReader.from_header(inherits.header["text"]) if inherits else None
    corpus = VoiceCorpus(request.data, request.inherited_mel, earlier_reader)
    mel, identity = corpus.recordings.mel, corpus.identity()
    if request.resumed:
        resume.require_same_data(request.resumed, mel, identity)
        resume.require_same_text(request.resumed, corpus.reader.to_header())
    data = VoiceData(corpus, request.data, seed)
    seed_weights(seed)
    task = build_voice(request.model, mel, corpus.reader, corpus.speakers, seed)
    if request.initial:
        tables = {"symbols": corpus.reader.table.symbols, "speakers": corpus.speakers}
        source = with_rows_moved(request.initial, task.network, tables)
        load_initial_weights({"network": task.network}, source, strict=config["init_strict"])
        warn_of_other_mels(request.earlier_mel, mel)
    # Weights go with the scales that they were trained on, if they had all of them.
    if not request.resumed and not (request.earlier_mel == mel and _same_kind(request)):
        task.network.calibrate(mel, *data.typical_frames())
    speaker = f" --speaker {shlex.quote(corpus.speakers[0])}" * (len(corpus.speakers) > 1)
    words = shlex.quote(_something_to_say(corpus))
    return Setup(
        task,
        data,
        corpus.recordings,
        identity,
        has_validation=bool(corpus.validation),
        has_test=bool(corpus.test),
        sample_batch=_sample_batch(config["samples"], corpus, data) or None,
        usage=lambda folder: f"lt-tts speak {folder} {words} -o speech.wav{speaker}",
    )


def _something_to_say(corpus: VoiceCorpus) -> str:
    spelling, greeting = corpus.reader.spelling, "Hello there."
    if spelling.is_english and not corpus.reader.table.encode(spelling.spell(greeting)).unknown:
        return greeting
    shortest = min(corpus.train[:1000], key=lambda line: len(line.spelled))
    return str(shortest.clip.utterance.text).lstrip("- ")


def _same_kind(request: Request) -> bool:
    theirs = request.initial.header["networks"]["network"] if request.initial else {}
    return all(
        theirs.get(key) == request.model["network"].get(key) for key in ("name", "prosody_layers")
    )


def _sample_batch(section: Mapping[str, Any], corpus: VoiceCorpus, data: VoiceData) -> dict:
    batch = data.sample_recordings(section["count"])
    texts, speaker = section["texts"] or [], section["speaker"]
    if speaker is not None:
        require_choice("samples.speaker", str(speaker), corpus.speakers)
    row = 0 if speaker is None else corpus.speakers.index(str(speaker))
    try:
        texts = texts if isinstance(texts, list) else [texts]
        sentences = [sentence for text in texts for sentence in corpus.reader.read(str(text))]
    except UserError as error:
        raise UserError(f"samples.texts: {error}") from error
    for number, sentence in enumerate(sentences, start=1):
        values = {
            "symbols": sentence.encoded.ids,
            "timing": sentence.encoded.timing,
            "speaker": row,
        }
        batch[f"sentence_{number}"] = {key: torch.tensor([v]) for key, v in values.items()}
    return batch
