"""Record the kinds of files that release 1335ad2 writes and `7b75cce/` does not have.

Copy this file and observe.py into a checkout of that release, with the `clone` extra installed,
and run `python -m tests.pinned.record_1335ad2 /tmp/1335ad2`. Checkpoints store the folder's
absolute path, so choose a neutral one. The imports below are that release's, not today's.
A recording is never repeated or edited.
"""

import os
import shutil
import signal
import sys
import tarfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import soundfile
import torch
from lightning.pytorch import Trainer

from lt_tts.audio.files import Sound
from lt_tts.audio.writing import write_audio
from lt_tts.data.readers import DEMO_CORPUS, read_corpus
from lt_tts.engine import StopOnSignal
from tests.cli.commands import command, overridden
from tests.pinned import observe

STOP_STEP = 7  # inside the second epoch, and between two validations

COMMON = [
    "data.path=corpus",
    "data.batch_size=2",
    "data.validation_size=2",
    "trainer.accelerator=cpu",
    "trainer.max_steps=2",
    "trainer.log_every_n_steps=1",
    "samples.count=0",
    "logger=none",
]
SMALL_MEL = "data.mel={n_fft:512,win_length:512,hop_length:256,n_mels:16}"
STOPPED = [
    "trainer.max_steps=12",
    "trainer.precision=16-mixed",
    "trainer.val_check_interval=2",
    "checkpoint.every_n_steps=2",
]


def build_commands() -> dict[str, list[str]]:
    """Return each run's overrides. A run comes after the one that it starts from."""
    recipes = {
        "vits": [
            "model=vits",
            "model.generator={width:4,hidden:4,encoder_layers:1,couplings:2,coupling_layers:1,"
            "posterior_layers:1,speaker_width:2,channels:8,upsample_factors:[8,8],kernels:[3],"
            "dilations:[[1]]}",
            "model.discriminators={scale:{channels:[4]},period:{periods:[2],channels:[4]}}",
            "model.generator_optimizer.lr=0.005",
            "model.discriminator_optimizer.lr=0.005",
            "data.text.phonemes=false",
            "data.segment_length=1024",
            "data.mel={n_fft:256,hop_length:64,n_mels:16}",
        ],
        "vits_adapt": [
            "experiment=clone",
            # A run stores this as an absolute path, and does not open it again when it resumes.
            f"init_from={Path('exports/vits').absolute()}",
            "data.path=one_speaker.csv",
            "model.timbre.width=4",
            "model.optimizer.lr=0.1",
            "scores.names=[]",
        ],
        "matcha": [
            "model=matcha",
            "model.network={width:4,hidden:4,encoder_layers:1,predictor_width:4,decoder_width:8,"
            "middle_levels:0,head_width:4,steps:2}",
            "model.optimizer.lr=0.01",
            SMALL_MEL,
        ],
        "default_mels_8khz": [
            "model=conv_voice",
            "model.network={width:4,hidden:4,encoder_layers:1,decoder_layers:1,predictor_width:4}",
            "model.update.schedule.warmup_steps=2",
        ],
        # Its monitored loss rises as the discriminator learns, so the first checkpoint stays best.
        "stopped_gan": [
            "model=melgan",
            "model.generator={channels:4,upsample_factors:[64],dilations:[1]}",
            "model.discriminators.multiscale={scales:1,channels:4,max_channels:4,"
            "downsample_factors:[4]}",
            "model.adversarial=least_squares",
            "model.scores=[mel_l1]",
            "model.generator_optimizer.lr=0.005",
            "model.discriminator_optimizer.lr=0.01",
            "model.generator_update.average_decay=0.8",
            "model.generator_update.schedule={kind:cosine,warmup_steps:2,length:10,final:0.1}",
            "model.discriminator_update.schedule={kind:exponential,gamma:0.5,unit:epoch}",
            "data.mel={n_fft:256,win_length:256,hop_length:64,n_mels:8}",
            "data.segment_length=1024",
            "data.max_evaluation_seconds=0.5",
            "checkpoint.monitor=val/discriminator_fake",
            *STOPPED,
        ],
        # Its first checkpoint stays best, and its second best is replaced after the resume.
        "stopped_seq2seq": [
            "model=speaker_id",
            "model.network={width:4,dilations:[1],pooled_width:4}",
            "model.optimizer.lr=0.02",
            "model.update.average_decay=0.8",
            "model.update.schedule={warmup_steps:2,length:10}",
            "checkpoint.keep_best=2",
            SMALL_MEL,
            *STOPPED,
        ],
    }
    return {
        name: overridden(overrides, [*overridden(COMMON, overrides), f"run_dir=runs/{name}"])
        for name, overrides in recipes.items()
    }


def train_until_stopped(overrides: list[str]) -> None:
    """Train, and send this process SIGTERM during step `STOP_STEP`."""
    original = StopOnSignal.on_train_batch_end

    def on_train_batch_end(self: StopOnSignal, trainer: Trainer, *arguments: Any) -> None:
        if trainer.global_step == STOP_STEP:
            signal.raise_signal(signal.SIGTERM)
        original(self, trainer, *arguments)

    with mock.patch.object(StopOnSignal, "on_train_batch_end", on_train_batch_end):
        command("train", *overrides, status=128 + signal.SIGTERM)


def record_runs() -> None:
    """Train, export and resume every recipe, and write the expected outputs and losses."""
    commands = {}
    resumed = {}
    arrays = {}
    for name, overrides in build_commands().items():
        run = Path("runs", name)
        if name.startswith("stopped"):
            train_until_stopped(overrides)
            commands[name] = overrides
        else:
            command("train", *overrides)
            commands[name] = overridden(overrides, ["trainer.max_steps=5"])
        command("export", run, "-o", f"exports/{name}")
        outputs = observe.compute_outputs(run, use_vocoder=name == "matcha")
        arrays |= {f"{name}.{key}": value for key, value in outputs.items()}

        shutil.copytree(run, "unresumed")
        command("train", *commands[name])
        resumed[name] = {"losses": observe.read_losses(run), **observe.read_checkpoints(run)}
        shutil.rmtree(run)
        shutil.move("unresumed", run)

    np.savez_compressed("outputs.npz", **arrays)
    observe.write_json("resume_commands.json", commands)
    observe.write_json("resumed.json", resumed)


def record_prepared_corpus() -> None:
    """Prepare a reading of three demo sentences. The text lacks one, so its clip is left out."""
    demo = {utterance.id: utterance for utterance in read_corpus(DEMO_CORPUS).utterances}
    first = demo["demo_03"]
    unlisted = demo["demo_19"]
    last = demo["demo_16"]
    pieces = []
    for utterance in (first, unlisted, last):
        samples, rate = soundfile.read(utterance.audio, dtype="float32")
        pieces.append(np.pad(Sound(samples, rate).at(8000), 4000))
    write_audio(Path("reading.flac"), pieces, 8000)
    Path("reading.txt").write_text(f"{first.text}\n{last.text}\n")
    command("prepare", "reading.flac", "-o", "prepared")


def pack(*names: str) -> None:
    """Move files and folders into one archive, which takes a third of their space."""
    with tarfile.open("files.tar.xz", "w:xz") as archive:
        for path in map(Path, names):
            archive.add(path)
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def main(folder: Path) -> None:
    """Write the whole recording to a new `folder`."""
    folder.mkdir(parents=True)
    os.chdir(folder)
    os.environ["LT_TTS_CACHE"] = "cache"
    torch.set_num_threads(1)
    for shared in observe.SHARED_FOLDERS:
        shutil.copytree(Path(__file__).parent / "7b75cce" / shared, shared)
    rows = [row.split("|") for row in Path("corpus/metadata.csv").read_text().splitlines()]
    lines = [f"corpus/wavs/{name}.wav|{text}\n" for name, speaker, text in rows if speaker == "low"]
    Path("one_speaker.csv").write_text("".join(lines))

    record_runs()
    record_prepared_corpus()
    for temporary in ("cache", *observe.SHARED_FOLDERS):
        shutil.rmtree(temporary)
    pack("one_speaker.csv", "runs", "exports", "reading.flac", "reading.txt", "prepared")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
