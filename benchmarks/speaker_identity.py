"""Whether `--speaker` gives that speaker's voice, judged by a classifier of the real recordings.

    python benchmarks/speaker_identity.py MODEL CORPUS

The classifier is one Gaussian mixture over MFCCs for each speaker. It needs the `dev` extra.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import librosa
import numpy as np
from sklearn.mixture import GaussianMixture

from lt_tts import load
from lt_tts.audio.files import read_audio, resample
from lt_tts.data.readers import read_corpus

_CLIPS_PER_SPEAKER, _TEXTS = 200, 10


def cepstra(samples: np.ndarray, rate: int) -> np.ndarray:
    """Without the first, which is only the level."""
    frame = round(0.032 * rate)
    values = librosa.feature.mfcc(y=samples, sr=rate, n_fft=frame, hop_length=frame // 4, n_mels=32)
    return values[1:].T


def median_hertz(clips: list[np.ndarray], rate: int) -> float:
    frame = round(0.064 * rate)
    tracks = [librosa.pyin(c, fmin=60, fmax=400, sr=rate, frame_length=frame)[0] for c in clips]
    return float(np.nanmedian(np.concatenate(tracks)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus", type=Path)
    options = parser.parse_args()
    voice, utterances = load(options.model), read_corpus(options.corpus).utterances
    rate, real = voice.sample_rate, defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(utterances)):
        if len(clips := real[utterances[index].speaker]) < _CLIPS_PER_SPEAKER:
            clips.append(resample(*read_audio(utterances[index].audio), rate))
    mixtures = {
        name: GaussianMixture(16, covariance_type="diag", random_state=0).fit(
            np.concatenate([cepstra(clip, rate) for clip in real[name]])
        )
        for name in voice.speakers
    }
    texts = list(dict.fromkeys(utterance.text for utterance in utterances))[:_TEXTS]
    for name in voice.speakers:
        made = [voice.speak(text, speaker=name) for text in texts]
        scores = [{n: m.score(cepstra(clip, rate)) for n, m in mixtures.items()} for clip in made]
        right = sum(score[name] == max(score.values()) for score in scores)
        print(
            f"{name}: {right} of {len(made)} recognised; {median_hertz(made, rate):.0f} Hz, and "
            f"{median_hertz(real[name][:40], rate):.0f} Hz in the recordings"
        )


if __name__ == "__main__":
    main()
