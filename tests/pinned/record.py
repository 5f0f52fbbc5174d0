"""Records a release: `python -m tests.pinned.record FOLDER`, in a checkout of that release.

A recorded folder is never made again or edited. A later release adds a folder beside it.
"""

import json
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
USER = "tests.pinned.user_networks"
SMALLER = {
    "fastspeech": "{width:8,hidden:8,kernels:[3,1],encoder_layers:1,decoder_layers:1}",
    "fastspeech2": "{width:8,hidden:8,encoder_layers:1,decoder_layers:1,prosody_layers:1}",
    "conv_voice": "{width:8,hidden:8,encoder_layers:1,decoder_layers:1,predictor_width:8}",
    "tacotron2": "{width:8,encoder_layers:1,prenet_width:8,decoder_width:8,attention_width:8,"
    "location_filters:2,location_kernel:3,postnet_width:8,postnet_layers:2}",
    "rnnt": "{width:8,lower_layers:1,upper_layers:1,predictor_width:8,joint_width:8}",
    "speaker_id": "{width:8,dilations:[1,2],pooled_width:8}",
}


def recipes():
    found = {name: vocoders.tiny_vocoder(name) for name in vocoders.DISTINCT}
    for name, network in SMALLER.items():
        tiny = voices.tiny_voice if name in voices.NETWORKS else recognition.tiny_recognition
        found[name] = tiny(name, f"model.network={network}")
    found["user_generator"] = [
        *found["melgan"],
        "~model.generator",
        f"+model.generator={{name:{USER}.Upsampler}}",
    ]
    found["user_voice"] = [
        *found["fastspeech"],
        *("~model.network", f"+model.network={{name:{USER}.Lookup}}"),
        *("~model.loss_weights", "~model.update.no_weight_decay"),
    ]
    return {
        name: overridden(overrides, [*COMMON, f"run_dir=runs/{name}"])
        for name, overrides in found.items()
    }


def main(folder):
    folder.mkdir(parents=True)
    os.chdir(folder)
    os.environ["LT_TTS_CACHE"] = "cache"
    torch.set_num_threads(1)
    voices.tone_corpus(Path("corpus"), count=10)
    commands, next_losses, arrays = recipes(), {}, {}
    for name, overrides in commands.items():
        observe.printed("train", *overrides)
        observe.printed("export", f"runs/{name}", "-o", f"exports/{name}", "--trust")
        shutil.copytree(f"runs/{name}", "resumed")
        observe.printed("train", *overrides, "run_dir=resumed", "trainer.max_steps=5")
        next_losses[name] = observe.losses("resumed")
        shutil.rmtree("resumed")
    for name in commands:
        arrays |= {f"{name}.{k}": v for k, v in observe.outputs(f"runs/{name}").items()}
    shutil.rmtree("cache")
    np.savez_compressed("outputs.npz", **arrays)
    for file, content in {
        "commands": commands,
        "next_losses": next_losses,
    }.items():
        rows = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        Path(f"{file}.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
