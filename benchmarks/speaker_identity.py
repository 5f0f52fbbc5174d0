"""Check that `--speaker` gives that speaker's voice, with a classifier of the real recordings.

    python benchmarks/speaker_identity.py MODEL CORPUS

The classifier is one Gaussian mixture over MFCCs per speaker. It needs the `dev` extra.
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

_CLIPS_PER_SPEAKER = 200
_CLIPS_FOR_PITCH = 40
_TEXT_COUNT = 10


def compute_mfccs(samples: np.ndarray, rate: int) -> np.ndarray:
    """Return MFCCs (frames, coefficients), without the first, which only reflects loudness."""
    n_fft = round(0.032 * rate)
    mfccs = librosa.feature.mfcc(y=samples, sr=rate, n_fft=n_fft, hop_length=n_fft // 4, n_mels=32)
    return mfccs[1:].T


def compute_median_pitch(clips: list[np.ndarray], rate: int) -> float:
    """Return the median pitch in Hz over the voiced frames of all clips."""
    frame_length = round(0.064 * rate)
    tracks = [
        librosa.pyin(clip, fmin=60, fmax=400, sr=rate, frame_length=frame_length)[0]
        for clip in clips
    ]
    return float(np.nanmedian(np.concatenate(tracks)))


def classify(clip: np.ndarray, rate: int, mixtures: dict[str, GaussianMixture]) -> str:
    """Return the speaker under whose mixture the clip is most likely."""
    mfccs = compute_mfccs(clip, rate)
    return max(mixtures, key=lambda speaker: mixtures[speaker].score(mfccs))


def main() -> None:
    """Print each speaker's accuracy and median pitch."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus", type=Path)
    options = parser.parse_args()
    voice = load(options.model)
    rate = voice.sample_rate
    utterances = read_corpus(options.corpus).utterances

    recordings = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(utterances)):
        clips = recordings[utterances[index].speaker]
        if len(clips) < _CLIPS_PER_SPEAKER:
            clips.append(resample(*read_audio(utterances[index].audio), rate))
    mixtures = {}
    for speaker in voice.speakers:
        mfccs = np.concatenate([compute_mfccs(clip, rate) for clip in recordings[speaker]])
        mixtures[speaker] = GaussianMixture(16, covariance_type="diag", random_state=0).fit(mfccs)

    texts = list(dict.fromkeys(utterance.text for utterance in utterances))[:_TEXT_COUNT]
    for speaker in voice.speakers:
        synthesized = [voice.speak(text, speaker=speaker) for text in texts]
        correct = sum(classify(clip, rate, mixtures) == speaker for clip in synthesized)
        pitch = compute_median_pitch(synthesized, rate)
        real_pitch = compute_median_pitch(recordings[speaker][:_CLIPS_FOR_PITCH], rate)
        print(
            f"{speaker}: {correct} of {len(synthesized)} recognized; {pitch:.0f} Hz, and "
            f"{real_pitch:.0f} Hz in the recordings"
        )


if __name__ == "__main__":
    main()
