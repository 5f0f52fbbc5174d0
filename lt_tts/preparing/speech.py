"""Finding the speech in a recording of any length, and cutting it into clips at its pauses."""

import copy
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import soxr
import torch

from lt_tts.audio.decoders import is_truncated
from lt_tts.audio.files import Sound, UnusableAudio, open_audio, to_mono
from lt_tts.errors import import_extra

#: A start and an end within a recording, in seconds.
Span = tuple[float, float]

MIN_CLIP_SECONDS = 0.5
MAX_CLIP_SECONDS = 20.0

# Silero VAD requires this sample rate and window length.
_VAD_RATE = 16_000
_VAD_WINDOW = 512
# Speech starts when its probability reaches the first value, and continues down to the second.
_START_THRESHOLD = 0.5
_CONTINUE_THRESHOLD = 0.35
# The silence before a p, t or k is shorter than this.
_MIN_PAUSE_SECONDS = 0.19

# A long pause always separates clips. A shorter one separates them if the speech is longer than
# the target length, and if neither part would be too short.
_LONG_PAUSE_SECONDS = 1.0
_TARGET_CLIP_SECONDS = 8.0
_MIN_PART_SECONDS = 1.5
# A clip includes up to this much of the silence on each side.
_MARGIN_SECONDS = 0.2


def find_speech(path: Path, report_progress: Callable[[float], None]) -> list[Span]:
    """Return the segments of speech in a recording, as detected by Silero VAD."""
    probabilities = _run_vad(_read_windows(path, report_progress))
    if not probabilities:
        raise UnusableAudio(path, "holds no samples. Replace it or remove it.")
    return _find_segments(probabilities)


def find_speech_in_sound(sound: Sound) -> list[Span]:
    """Return the segments of speech in a waveform, as detected by Silero VAD."""
    samples = sound.at_rate(_VAD_RATE).astype(np.float32) if len(sound.samples) else sound.samples
    complete_length = len(samples) // _VAD_WINDOW * _VAD_WINDOW
    return _find_segments(_run_vad(samples[:complete_length].reshape(-1, _VAD_WINDOW)))


@cache
def load_vad() -> Any:
    """Return the Silero VAD model, which is loaded once."""
    # Importing silero_vad changes the number of threads.
    num_threads = torch.get_num_threads()
    try:
        return import_extra("silero_vad", "prepare", "Finding speech").load_silero_vad()
    finally:
        torch.set_num_threads(num_threads)


def _run_vad(windows: Iterable[np.ndarray]) -> list[float]:
    """Return the probability of speech in each window."""
    # The model has a state, so each recording needs its own copy.
    model = copy.deepcopy(load_vad())
    num_threads = torch.get_num_threads()
    try:
        # The model's layers are too small to gain from more threads.
        torch.set_num_threads(1)
        with torch.inference_mode():
            return [float(model(torch.from_numpy(window), _VAD_RATE)) for window in windows]
    finally:
        torch.set_num_threads(num_threads)


def _find_segments(probabilities: Iterable[float]) -> list[Span]:
    segments = []
    start = None
    end = 0.0
    for window_count, probability in enumerate(probabilities, start=1):
        window_end = window_count * _VAD_WINDOW / _VAD_RATE
        if start is None:
            if probability >= _START_THRESHOLD:
                start = window_end - _VAD_WINDOW / _VAD_RATE
                end = window_end
        elif probability >= _CONTINUE_THRESHOLD:
            end = window_end
        elif window_end - end >= _MIN_PAUSE_SECONDS:
            segments.append((start, end))
            start = None
    if start is not None:
        segments.append((start, end))
    return segments


def _read_windows(path: Path, report_progress: Callable[[float], None]) -> Iterator[np.ndarray]:
    """Stream a recording as mono windows of the rate and length that the VAD needs."""
    with open_audio(path) as file:
        resampler = soxr.ResampleStream(file.samplerate, _VAD_RATE, 1)
        frames_read = 0
        buffer = np.zeros(0, np.float32)
        for block in file.stream():
            frames_read += len(block)
            buffer = np.concatenate([buffer, resampler.resample_chunk(to_mono(block))])
            complete_length = len(buffer) // _VAD_WINDOW * _VAD_WINDOW
            yield from buffer[:complete_length].reshape(-1, _VAD_WINDOW)
            buffer = buffer[complete_length:]
            report_progress(frames_read / file.samplerate / file.seconds if file.seconds else 0)
        if is_truncated(file, frames_read):
            raise UnusableAudio(path, "is truncated: its end is missing. Copy or export it again.")


def group_into_clips(segments: Sequence[Span]) -> list[Span]:
    """Return the spans of the clips that `group_segments` forms."""
    return [span_with_margins(segments, group) for group in group_segments(segments)]


def group_segments(segments: Sequence[Span]) -> list[range]:
    """Group segments of speech into clips, splitting repeatedly at the longest suitable pause."""
    if not segments:
        return []
    starts, ends = np.array(segments).T
    clips = []
    # Each group is a range of segments. The earliest group is at the top of the stack.
    stack = [(0, len(segments))]
    while stack:
        first, stop = stack.pop()
        speech_start = starts[first]
        speech_end = ends[stop - 1]
        length = speech_end - speech_start
        pause_starts = ends[first : stop - 1]
        pause_ends = starts[first + 1 : stop]
        pauses = pause_ends - pause_starts

        is_suitable = pauses >= _LONG_PAUSE_SECONDS
        if length > _TARGET_CLIP_SECONDS:
            shorter_parts = np.minimum(pause_starts - speech_start, speech_end - pause_ends)
            is_suitable |= shorter_parts >= _MIN_PART_SECONDS
        if is_suitable.any() or (len(pauses) and length > MAX_CLIP_SECONDS):
            # The bonus ranks every suitable pause above every unsuitable one.
            middle = first + 1 + int(np.argmax(pauses + _LONG_PAUSE_SECONDS * is_suitable))
            stack.append((middle, stop))
            stack.append((first, middle))
            continue

        clips.append(range(first, stop))
    return clips


def span_with_margins(segments: Sequence[Span], group: range) -> Span:
    """Return the span of the clip that holds a range of the segments."""
    first, stop = group.start, group.stop
    speech_start = segments[first][0]
    speech_end = segments[stop - 1][1]
    # Neighboring clips each take at most half of the pause between them.
    room_before = (speech_start - segments[first - 1][1]) / 2 if first else speech_start
    room_after = (segments[stop][0] - speech_end) / 2 if stop < len(segments) else _MARGIN_SECONDS
    start = speech_start - min(room_before, _MARGIN_SECONDS)
    end = speech_end + min(room_after, _MARGIN_SECONDS)
    return round(float(start), 3), round(float(end), 3)


def read_spans(path: Path, spans: Iterable[Span]) -> Generator[Sound, None, None]:
    """Yield the mono audio of each span, in one pass over the file. The spans must be in order."""
    with open_audio(path) as file:
        rate = file.samplerate
        blocks = map(to_mono, file.stream())
        buffer = np.zeros(0, np.float32)
        buffer_start = 0
        for start_seconds, end_seconds in spans:
            start = round(start_seconds * rate)
            end = round(end_seconds * rate)
            while buffer_start + len(buffer) < end:
                block = next(blocks, None)
                if block is None:
                    break
                unneeded = min(start - buffer_start, len(buffer))
                buffer = np.concatenate([buffer[unneeded:], block])
                buffer_start += unneeded
            yield Sound(buffer[start - buffer_start : end - buffer_start], rate)


class SpanReader:
    """Reads spans of recordings on demand. Spans that are in order take one pass over a file."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._span: Span = (0.0, 0.0)
        self._sound: Sound | None = None
        self._sounds: Generator[Sound, None, None] | None = None

    def read(self, path: Path, span: Span) -> Sound:
        """Return the mono audio of a span. Asking for it again gives the same object."""
        if (path, span) == (self._path, self._span) and self._sound is not None:
            return self._sound
        if path != self._path or span[0] < self._span[0]:
            self.close()
        self._path, self._span = path, span
        if self._sounds is None:
            self._sounds = read_spans(path, iter(lambda: self._span, None))
        self._sound = next(self._sounds)
        return self._sound

    def close(self) -> None:
        """Close the open file, if there is one."""
        if self._sounds is not None:
            self._sounds.close()
        self._sounds = self._sound = None
