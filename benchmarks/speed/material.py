"""The same speech for every runner: a small corpus in LJSpeech's layout, and its mels."""

from pathlib import Path

import soundfile
import torch

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.files import resample
from lt_tts.data.readers import read_corpus

MEL = MelConfig()


def prepare(corpus: Path, utterances: int, folder: Path) -> None:
    (folder / "corpus/wavs").mkdir(parents=True)
    rows, recordings = [], []
    whole = [each for each in read_corpus(corpus).utterances if each.text and not each.span]
    for number, utterance in enumerate(whole[:utterances]):
        samples, rate = soundfile.read(utterance.audio, dtype="float32", always_2d=True)
        recordings.append(torch.tensor(resample(samples.mean(axis=1), rate, MEL.sample_rate)))
        soundfile.write(folder / f"corpus/wavs/u{number}.wav", recordings[-1], MEL.sample_rate)
        text = str(utterance.text).replace("|", " ")
        rows.append(f"u{number}|{text}|{text}\n")
    if not rows:
        raise SystemExit(f"{corpus} has no whole recordings with transcripts.")
    (folder / "corpus/metadata.csv").write_text("".join(rows), "utf-8")
    audio = torch.cat(recordings)
    torch.save({"audio": audio, "mel": MelTransform(MEL)(audio)}, folder / "speech.pt")
