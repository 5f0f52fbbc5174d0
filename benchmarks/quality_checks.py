"""Measure the misses and false alarms of `lt_tts.quality`, on clean corpora with added faults.

Each corpus is one speaker. Faults are added to a fifth of its clips at a time, as if a sitting had
gone wrong, and the whole corpus is then judged. Rooms are simulated by pyroomacoustics, which has
to be installed. Other speakers are found by the encoder too if the `speakers` extra is installed.
"""

import argparse
import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import fftconvolve

from lt_tts.audio.files import Sound, find_files, read_audio
from lt_tts.audio.scanning import read_span
from lt_tts.data.readers import read_corpus
from lt_tts.quality import Fault, Measurements, find_faults
from lt_tts.quality.encoder import is_encoder_installed
from lt_tts.quality.measurements import MIN_SECONDS, measure
from lt_tts.terminal import format_table, progress

RATE = 16_000
CLIPS = 60
FAULTY_CLIPS = 12
BABBLE_VOICES = 6
MUSIC_SECONDS = 60
NOISE_EXPONENTS = {"White": 0, "Pink": 1, "Brown": 2}
INTRUDER_COUNTS = (1, 6, 18)

Change = Callable[[np.ndarray], np.ndarray]

rng = np.random.default_rng(0)


def read_speaker(folder: Path) -> list[np.ndarray]:
    """Return a random choice of a corpus's clips that are long enough to be judged."""
    utterances = read_corpus(folder).utterances
    clips = []
    for index in rng.permutation(len(utterances)):
        sound = read_span(utterances[index].audio, utterances[index].span)
        if sound.seconds >= MIN_SECONDS and len(clips) < CLIPS:
            clips.append(sound.at_rate(RATE))
    return clips


def read_music(folder: Path) -> list[np.ndarray]:
    """Return the start of each piece in a folder."""
    pieces = []
    for path in find_files(folder):
        samples, rate = read_audio(path)
        pieces.append(Sound(samples[: MUSIC_SECONDS * rate], rate).at_rate(RATE))
    return pieces


def excerpt(samples: np.ndarray, length: int) -> np.ndarray:
    """Return a random part of a waveform, which is repeated if it is too short."""
    samples = np.resize(samples, max(len(samples), length + 1))
    start = rng.integers(len(samples) - length)
    return samples[start : start + length]


def colored_noise(exponent: float, length: int) -> np.ndarray:
    """Return noise above 50 Hz whose power falls with this power of the frequency."""
    hertz = np.fft.rfftfreq(length, 1 / RATE)
    gains = np.maximum(hertz, 1) ** (-exponent / 2) * (hertz > 50)
    return np.fft.irfft(np.fft.rfft(rng.standard_normal(length)) * gains, length)


def hum(length: int) -> np.ndarray:
    """Return the mains frequency and its harmonics."""
    phases = 2 * np.pi * rng.choice([50, 60]) * np.arange(length) / RATE
    return sum(np.sin(number * phases + rng.uniform(0, 6)) / number for number in range(1, 12))


def babble(clips: Sequence[np.ndarray], length: int) -> np.ndarray:
    """Return several of `clips` at once."""
    chosen = [clips[index] for index in rng.integers(len(clips), size=BABBLE_VOICES)]
    return sum(excerpt(np.tile(clip, 2), length) / clip.std() for clip in chosen)


def music(pieces: Sequence[np.ndarray], length: int) -> np.ndarray:
    """Return a random part of one of `pieces`."""
    return excerpt(pieces[rng.integers(len(pieces))], length)


def add(make_noise: Callable[[int], np.ndarray], snr_db: float, clip: np.ndarray) -> np.ndarray:
    """Add a sound whose mean power is `snr_db` below that of the whole clip."""
    noise = make_noise(len(clip))
    return clip + noise * clip.std() / (noise.std() + 1e-9) * 10 ** (-snr_db / 20)


def make_room(rt60: float, distance: float) -> Change:
    """Return a function that plays a clip in one of three rooms, `distance` meters away."""
    import pyroomacoustics  # No extra installs it, and `--help` does not need it.

    responses = []
    for _ in range(3):
        size = rng.uniform((4, 3.5, 2.5), (6.5, 5, 3.2))
        absorption, order = pyroomacoustics.inverse_sabine(rt60, size)
        material = pyroomacoustics.Material(absorption)
        room = pyroomacoustics.ShoeBox(size, fs=RATE, materials=material, max_order=min(order, 70))
        source = size * rng.uniform(0.35, 0.6, 3)
        angle = rng.uniform(0, 2 * np.pi)
        room.add_source(source)
        room.add_microphone(source + distance * np.array([np.cos(angle), np.sin(angle), 0]))
        room.compute_rir()
        response = room.rir[0][0]
        responses.append(response / np.linalg.norm(response))
    return lambda clip: fftconvolve(clip, responses[rng.integers(3)])[: len(clip)]


def clip_peaks(percent: float, clip: np.ndarray) -> np.ndarray:
    """Raise the level until `percent` of the samples are cut off at full scale."""
    return np.clip(clip / np.percentile(np.abs(clip), 100 - percent), -1, 1)


def encode_mp3(clip: np.ndarray) -> np.ndarray:
    """Return a clip after it was turned down by 6 dB and encoded as MP3."""
    file = io.BytesIO()
    soundfile.write(file, clip / 2, RATE, format="MP3")
    file.seek(0)
    return soundfile.read(file)[0]


def turn_down(decibels: float, clip: np.ndarray) -> np.ndarray:
    """Return a clip at a lower level, with 16 bits."""
    return np.round(clip * 10 ** (-decibels / 20) * 32768) / 32768


def trim(clip: np.ndarray) -> np.ndarray:
    """Cut off all the silence at the ends, and the faintest speech with it."""
    powers = np.square(clip[: len(clip) // 160 * 160]).reshape(-1, 160).mean(axis=1)
    loud = np.flatnonzero(powers > powers.max() / 300)
    return clip[160 * loud[0] : 160 * (loud[-1] + 1)]


def equalize(clip: np.ndarray) -> np.ndarray:
    """Color a clip by up to 5 dB, as another microphone would."""
    hertz = np.fft.rfftfreq(len(clip), 1 / RATE)
    decibels = np.interp(np.log1p(hertz), np.log(np.geomspace(80, 8000, 7)), rng.uniform(-5, 5, 7))
    return np.fft.irfft(np.fft.rfft(clip) * 10 ** (decibels / 20), len(clip))


def list_cases(
    voices: Sequence[np.ndarray], pieces: Sequence[np.ndarray]
) -> Iterator[tuple[str, str, list[Change]]]:
    """Yield each case's name, the kind of fault that it should get, and the changes to make."""
    noises = {name: partial(colored_noise, power) for name, power in NOISE_EXPONENTS.items()}
    yield "Trimmed tightly", "", [trim]
    yield "Half a second", "", [trim, partial(excerpt, length=RATE // 2)]
    yield "MP3", "", [encode_mp3]
    yield "Pink noise, 30 dB", "", [partial(add, noises["Pink"], 30)]
    yield "Another room and microphone", "", [make_room(0.3, 0.4), equalize]

    for name, make_noise in (noises | {"Hum": hum, "Babble": partial(babble, voices)}).items():
        for snr_db in (0, 10, 15, 20):
            yield f"{name}, {snr_db} dB", "noise", [partial(add, make_noise, snr_db)]
    for rt60 in (0.3, 0.5, 0.7, 1.0):
        for distance in (0.15, 0.4, 1.0):
            yield f"RT60 {rt60} s, {distance} m", "echo", [make_room(rt60, distance)]
    yield (
        "RT60 0.7 s, 1 m; pink, 10 dB",
        "echo",
        [make_room(0.7, 1), partial(add, noises["Pink"], 10)],
    )
    for percent in (1, 3, 10):
        clipping = partial(clip_peaks, percent)
        yield f"{percent}% clipped", "clipping", [clipping]
        yield f"{percent}% clipped, -20 dB", "clipping", [clipping, partial(turn_down, 20)]
        yield f"{percent}% clipped, MP3", "clipping", [clipping, encode_mp3]
    for decibels in (20, 36):
        yield f"Level -{decibels} dB", "level", [partial(turn_down, decibels)]
    for snr_db in (5, 10, 15, 25):
        yield f"Music, {snr_db} dB", "music", [partial(add, partial(music, pieces), snr_db)]


def measure_clip(samples: np.ndarray) -> Measurements:
    """Measure a clip without the cache."""
    return measure(Sound(samples.astype(np.float32), RATE), is_encoder_installed())


def judge(clips: Sequence[Measurements], use_encoder: bool = False) -> list[list[Fault]]:
    """Return the faults of a corpus, with or without the `speakers` extra."""
    return find_faults([clip if use_encoder else replace(clip, embedding=None) for clip in clips])


def summarize(faults: Sequence[Sequence[Fault]], kind: str) -> list[object]:
    """Return the number of clips, and how many are named for `kind`, for anything, and left out."""
    return [
        len(faults),
        sum(any(fault.kind == kind for fault in found) for found in faults) if kind else "",
        sum(map(bool, faults)),
        sum(any(fault.is_harmful for fault in found) for found in faults),
    ]


def compare_speakers(clean: dict[Path, list[Measurements]], women: Sequence[Path]) -> list[list]:
    """Return a row for each way of mixing one speaker's clips into another's corpus."""
    found = defaultdict(list)
    for use_encoder in sorted({False, is_encoder_installed()}):
        for main, other in permutations(clean, 2):
            sex = "same" if (main in women) == (other in women) else "other"
            for count in INTRUDER_COUNTS:
                intruders = [clean[other][i] for i in rng.permutation(len(clean[other]))[:count]]
                faults = judge(intruders + clean[main][count:], use_encoder)
                name = f"{count / CLIPS:.0%} of the {sex} sex{', encoder' if use_encoder else ''}"
                found[name] += faults[:count]
                found[f"{name}: the main speaker"] += faults[count:]
    return [[name, *summarize(faults, "speaker")] for name, faults in sorted(found.items())]


def main() -> None:
    """Print a table with a row for each fault."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--women", nargs="+", type=Path, required=True, metavar="CORPUS")
    parser.add_argument("--men", nargs="+", type=Path, required=True, metavar="CORPUS")
    parser.add_argument("--music", type=Path, required=True, metavar="FOLDER")
    options = parser.parse_args()

    speakers = {folder: read_speaker(folder) for folder in options.women + options.men}
    clean = {folder: list(map(measure_clip, clips)) for folder, clips in speakers.items()}
    voices = [clip for clips in speakers.values() for clip in clips]
    cases = [("Unchanged", "", []), *list_cases(voices, read_music(options.music))]
    rows = []
    with progress("Adding faults") as report_progress:
        for count, (name, kind, changes) in enumerate(cases, start=1):
            found = defaultdict(list)
            for folder, clips in speakers.items():
                # Every clip of the harmless cases is tried, since false alarms are rare.
                for start in range(0, FAULTY_CLIPS if kind else len(clips), FAULTY_CLIPS):
                    part = slice(start, start + FAULTY_CLIPS)
                    changed = clips[part]
                    for change in changes:
                        changed = list(map(change, changed))
                    corpus = clean[folder].copy()
                    corpus[part] = map(measure_clip, changed)
                    found[name] += judge(corpus)[part]
                    if is_encoder_installed() and not kind:
                        found[f"{name}, encoder"] += judge(corpus, use_encoder=True)[part]
            rows += [[label, *summarize(faults, kind)] for label, faults in found.items()]
            report_progress(count / len(cases))
    rows += compare_speakers(clean, options.women)
    print(format_table(["Case", "Clips", "Named as such", "Named", "Left out"], rows))


if __name__ == "__main__":
    main()
