"""Finding the speech in a recording of any length, and cutting it at its pauses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import soxr
import torch

from lt_tts.audio.files import Sound, UnusableAudio, open_audio, to_mono
from lt_tts.audio.truncation import is_truncated
from lt_tts.errors import import_extra

Span = tuple[float, float]

LONGEST_CLIP = 20.0
_RATE, _WINDOW = 16_000, 512  # Silero VAD's
_STARTS, _ENDS = 0.5, 0.35  # the probabilities at which speech does
_LEAST_PAUSE = 0.19  # the silence before a p, t or k is shorter
_LONG_PAUSE, _USUAL_CLIP, _SHORT_CLIP, _MARGIN = 1.0, 8.0, 1.5, 0.2


def find_speech(path: Path, report: Callable[[float], None]) -> list[Span]:
    """In seconds: the stretches between pauses, by Silero VAD."""
    threads = torch.get_num_threads()
    model = import_extra("silero_vad", "prepare", "Finding speech").load_silero_vad()
    spans, start, last, count = list[Span](), None, 0.0, 0
    try:
        torch.set_num_threads(1)  # its layers are too small for more
        for count, window in enumerate(_windows(path, report), start=1):
            with torch.inference_mode():
                probability = float(model(torch.from_numpy(window), _RATE))
            now = count * _WINDOW / _RATE
            if probability >= (_STARTS if start is None else _ENDS):
                start, last = now - _WINDOW / _RATE if start is None else start, now
            elif start is not None and now - last >= _LEAST_PAUSE:
                spans.append((start, last))
                start = None
    finally:
        torch.set_num_threads(threads)
    if not count:
        raise UnusableAudio(path, "holds no samples. Replace it or remove it.")
    return spans if start is None else [*spans, (start, last)]


def _windows(path: Path, report: Callable[[float], None]) -> Iterator[np.ndarray]:
    with open_audio(path) as file:
        resampler, frames = soxr.ResampleStream(file.samplerate, _RATE, 1), 0
        rest = np.zeros(0, np.float32)
        for block in file.stream():
            rest = np.concatenate([rest, resampler.resample_chunk(to_mono(block))])
            whole, frames = len(rest) // _WINDOW * _WINDOW, frames + len(block)
            yield from rest[:whole].reshape(-1, _WINDOW)
            rest = rest[whole:]
            report(frames / file.samplerate / file.seconds if file.seconds else 0)
        if is_truncated(file, frames):
            raise UnusableAudio(path, "is truncated: its end is missing. Copy or export it again.")


def clips_of(speech: Sequence[Span]) -> list[Span]:
    """Joins stretches of speech into clips, which end a little way into the longest pauses."""
    clips, groups = [], [(0, len(speech))] if speech else []
    starts, ends = np.array(speech).reshape(-1, 2).T
    while groups:
        first, end = groups.pop()
        pauses = starts[first + 1 : end] - ends[first : end - 1]
        length = ends[end - 1] - starts[first]
        sides = np.minimum(
            ends[first : end - 1] - starts[first], ends[end - 1] - starts[first + 1 : end]
        )
        is_good = (pauses >= _LONG_PAUSE) | ((sides >= _SHORT_CLIP) & (length > _USUAL_CLIP))
        if is_good.any() or (len(pauses) and length > LONGEST_CLIP):
            cut = first + 1 + int(np.argmax(pauses + _LONG_PAUSE * is_good))
            groups += [(cut, end), (first, cut)]
            continue
        before = (starts[first] - ends[first - 1]) / 2 if first else starts[first]
        after = (starts[end] - ends[end - 1]) / 2 if end < len(speech) else _MARGIN
        span = starts[first] - min(before, _MARGIN), ends[end - 1] + min(after, _MARGIN)
        clips.append((round(float(span[0]), 3), round(float(span[1]), 3)))
    return clips


def cut(path: Path, spans: Iterable[Span]) -> Iterator[Sound]:
    """In one pass over the file. `spans` are in order."""
    with open_audio(path) as file:
        blocks, rate = map(to_mono, file.stream()), file.samplerate
        held, place = np.zeros(0, np.float32), 0
        for start, end in spans:
            first, last = round(start * rate), round(end * rate)
            while place + len(held) < last and (block := next(blocks, None)) is not None:
                passed = min(first - place, len(held))
                held, place = np.concatenate([held[passed:], block]), place + passed
            yield Sound(held[first - place : last - place], rate)
