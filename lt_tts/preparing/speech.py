"""Finding the speech in a recording of any length, and cutting it into clips at its pauses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import soxr
import torch

from lt_tts.audio.decoders import is_truncated
from lt_tts.audio.files import Sound, UnusableAudio, open_audio, to_mono
from lt_tts.errors import import_extra

#: A start and an end within a recording, in seconds.
Span = tuple[float, float]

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
    # Importing silero_vad changes the number of threads, so the number is read first.
    num_threads = torch.get_num_threads()
    model = import_extra("silero_vad", "prepare", "Finding speech").load_silero_vad()
    segments = []
    start = None
    end = 0.0
    window_count = 0
    try:
        # The model's layers are too small to gain from more threads.
        torch.set_num_threads(1)
        for window_count, window in enumerate(_read_windows(path, report_progress), start=1):
            with torch.inference_mode():
                probability = float(model(torch.from_numpy(window), _VAD_RATE))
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
    finally:
        torch.set_num_threads(num_threads)
    if not window_count:
        raise UnusableAudio(path, "holds no samples. Replace it or remove it.")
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

        # Neighboring clips each take at most half of the pause between them.
        room_before = (speech_start - ends[first - 1]) / 2 if first else speech_start
        room_after = (starts[stop] - speech_end) / 2 if stop < len(segments) else _MARGIN_SECONDS
        start = speech_start - min(room_before, _MARGIN_SECONDS)
        end = speech_end + min(room_after, _MARGIN_SECONDS)
        clips.append((round(float(start), 3), round(float(end), 3)))
    return clips


def read_spans(path: Path, spans: Iterable[Span]) -> Iterator[Sound]:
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
