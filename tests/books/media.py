"""Reading back the audio files that the tests write."""

import av
import numpy as np


def decode(path):
    """Return a file's samples and their rate."""
    with av.open(str(path)) as container:
        frames = [frame.to_ndarray()[0] for frame in container.decode(audio=0)]
        audio = np.concatenate(frames)
        return audio / 32768 if audio.dtype == np.int16 else audio, container.streams.audio[0].rate


def read_chapters(path):
    """Return the title, start and end of each chapter, in seconds."""
    with av.open(str(path)) as container:
        return [
            (
                item["metadata"]["title"],
                *(item[key] * item["time_base"] for key in ("start", "end")),
            )
            for item in container.chapters()
        ]
