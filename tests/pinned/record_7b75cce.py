"""Record the runs, exports, outputs and losses in `7b75cce/`.

Copy this file and observe.py into a checkout of that commit, and run
`python -m tests.pinned.record_7b75cce FOLDER`. The imports below are that commit's, not today's.
A recording is never repeated or edited: a later release adds a folder beside it.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import torch

from tests import recognition, vocoders, voices
from tests.cli.commands import overridden
from tests.pinned import observe

COMMON = [
    "data.path=corpus",
    "data.mel={n_fft:512,win_length:512,hop_length:256,n_mels:16}",
    "data.batch_size=2",
    "data.validation_size=2",
    "trainer.log_every_n_steps=1",
]
USER_MODULE = "tests.pinned.user_networks"
SMALL_NETWORKS = {
    "fastspeech": "{width:8,hidden:8,kernels:[3,1],encoder_layers:1,decoder_layers:1}",
    "fastspeech2": "{width:8,hidden:8,encoder_layers:1,decoder_layers:1,prosody_layers:1}",
    "conv_voice": "{width:8,hidden:8,encoder_layers:1,decoder_layers:1,predictor_width:8}",
    "tacotron2": "{width:8,encoder_layers:1,prenet_width:8,decoder_width:8,attention_width:8,"
    "location_filters:2,location_kernel:3,postnet_width:8,postnet_layers:2}",
    "rnnt": "{width:8,lower_layers:1,upper_layers:1,predictor_width:8,joint_width:8}",
    "speaker_id": "{width:8,dilations:[1,2],pooled_width:8}",
}


def build_commands():
    """Return the overrides of each run, by the run's name."""
    recipes = {name: vocoders.tiny_vocoder(name) for name in vocoders.DISTINCT}
    for name, network in SMALL_NETWORKS.items():
        if name in voices.NETWORKS:
            recipes[name] = voices.tiny_voice(name, f"model.network={network}")
        else:
            recipes[name] = recognition.tiny_recognition(name, f"model.network={network}")
    recipes["user_generator"] = [
        *recipes["melgan"],
        "~model.generator",
        f"+model.generator={{name:{USER_MODULE}.Upsampler}}",
    ]
    recipes["user_voice"] = [
        *recipes["fastspeech"],
        "~model.network",
        f"+model.network={{name:{USER_MODULE}.Lookup}}",
        "~model.loss_weights",
        "~model.update.no_weight_decay",
    ]
    return {
        name: overridden(overrides, [*COMMON, f"run_dir=runs/{name}"])
        for name, overrides in recipes.items()
    }


def main(folder):
    """Train, export and resume every recipe, and write the results to a new `folder`."""
    folder.mkdir(parents=True)
    os.chdir(folder)
    os.environ["LT_TTS_CACHE"] = "cache"
    torch.set_num_threads(1)
    voices.tone_corpus(Path("corpus"), count=10)
    commands = build_commands()

    next_losses = {}
    for name, overrides in commands.items():
        observe.run_cli("train", *overrides)
        observe.run_cli("export", f"runs/{name}", "-o", f"exports/{name}", "--trust")
        shutil.copytree(f"runs/{name}", "resumed")
        observe.run_cli("train", *overrides, "run_dir=resumed", "trainer.max_steps=5")
        next_losses[name] = observe.read_losses("resumed")
        shutil.rmtree("resumed")

    # The outputs come last, because the voices need the exported vocoder.
    outputs = {}
    for name in commands:
        for key, values in observe.compute_outputs(f"runs/{name}").items():
            outputs[f"{name}.{key}"] = values

    shutil.rmtree("cache")
    np.savez_compressed("outputs.npz", **outputs)
    observe.write_json("commands.json", commands)
    observe.write_json("next_losses.json", next_losses)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
