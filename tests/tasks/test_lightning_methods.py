"""`load_from_checkpoint` and `trainer.predict` on each shipped task."""

import shutil
from pathlib import Path

import pytest
import torch

import lt_tts
from lt_tts.artifacts.models import find_model
from lt_tts.engine import Audio
from lt_tts.models.vits.adaptation.task import AdaptationTask
from lt_tts.models.vits.task import VitsTask
from lt_tts.tasks.acoustic.module import VoiceTask
from lt_tts.tasks.classifier.audio import AudioClassifierTask
from lt_tts.tasks.recognizer.module import RecognizerTask
from lt_tts.tasks.vocoder.module import VocoderTask
from tests.cli.commands import tiny
from tests.engine.toys import assert_identical, make_trainer
from tests.recognition import tiny_recognition
from tests.vits import adapt, tiny_vits
from tests.voices import tiny_voice, tone_corpus


class OwnSGD(torch.optim.SGD):
    """An optimizer from outside torch and lt_tts."""


TASKS = {
    "vocoder": (VocoderTask, tiny("model.generator_update.average_decay=0.5")),
    "voice": (VoiceTask, tiny_voice("conv_voice")),
    "attention voice": (VoiceTask, tiny_voice("tacotron2")),
    "vits": (VitsTask, tiny_vits()),
    "recognizer": (RecognizerTask, tiny_recognition("rnnt")),
    "classifier": (AudioClassifierTask, tiny_recognition("speaker_id")),
}


@pytest.mark.parametrize("name", TASKS)
def test_loaded_task_predicts_the_same_as_the_trained_one(name, tones):
    task, arguments = TASKS[name]
    if name != "vocoder":
        arguments = [*arguments, f"data.path={tones}"]
    setup = lt_tts.build(*arguments)
    trainer = make_trainer(max_steps=1, limit_val_batches=0, limit_predict_batches=1)
    trainer.fit(setup.module, datamodule=setup.data)
    trainer.save_checkpoint("task.ckpt")
    loaded = task.load_from_checkpoint("task.ckpt")
    assert type(loaded) is type(setup.module)
    assert_identical(loaded.state_dict(), setup.module.state_dict())

    (expected,) = trainer.predict(setup.module, setup.data)
    (actual,) = trainer.predict(loaded, setup.data)
    if name == "classifier":
        assert_identical(actual, expected)
    elif name == "recognizer":
        assert actual == expected
    else:
        clips = [key for key, item in expected.items() if isinstance(item, Audio)]
        assert any(key.endswith("/generated") for key in clips)
        for key in clips:
            assert_identical(actual[key].samples, expected[key].samples)


def test_adapted_voice_loads_without_its_corpus(vits):
    tone_corpus(Path("me"), 6, ("me",))
    adapt("data.path=me", f"init_from={vits}", "run_dir=run", "trainer.max_steps=1")
    shutil.rmtree("me")
    saved = find_model("run")
    loaded = AdaptationTask.load_from_checkpoint(saved.path)
    assert_identical(dict(loaded.state_dict()), dict(saved.checkpoint["state_dict"]))


def test_keywords_replace_settings_and_outside_code_needs_trust(trained):
    checkpoint = torch.load(find_model(trained).path)
    checkpoint["lt_tts"]["config"]["model"]["generator_optimizer"] = {"name": f"{__name__}.OwnSGD"}
    torch.save(checkpoint, "changed.ckpt")
    with pytest.raises(lt_tts.UserError, match="pass trust=True"):
        VocoderTask.load_from_checkpoint("changed.ckpt")
    task = VocoderTask.load_from_checkpoint("changed.ckpt", trust=True, update_order="simultaneous")
    assert task._update_order == "simultaneous"
    assert isinstance(task.configure_optimizers()[0], OwnSGD)
