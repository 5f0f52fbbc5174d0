"""The shipped tasks, and the classes that a user's own task builds on. See docs/extending.md."""

from lt_tts.artifacts.info import ModelInfo
from lt_tts.data.datamodules import DatasetsModule
from lt_tts.data.recordings import Recordings
from lt_tts.data.voice_corpus import VoiceCorpus
from lt_tts.tasks.acoustic.data import VoiceData
from lt_tts.tasks.acoustic.module import VoiceTask
from lt_tts.tasks.base import build_saved_network
from lt_tts.tasks.classifier.module import ClassifierTask
from lt_tts.tasks.recognizer.module import RecognizerTask
from lt_tts.tasks.spec import TaskRequest, TaskSetup
from lt_tts.tasks.vocoder.data import VocoderData
from lt_tts.tasks.vocoder.ensemble import DiscriminatorEnsemble, build_ensemble
from lt_tts.tasks.vocoder.module import VocoderTask, without_autotuning
from lt_tts.tasks.vocoder.setup import build_vocoder_task

__all__ = [
    "ClassifierTask",
    "DatasetsModule",
    "DiscriminatorEnsemble",
    "ModelInfo",
    "RecognizerTask",
    "Recordings",
    "TaskRequest",
    "TaskSetup",
    "VocoderData",
    "VocoderTask",
    "VoiceCorpus",
    "VoiceData",
    "VoiceTask",
    "build_ensemble",
    "build_saved_network",
    "build_vocoder_task",
    "without_autotuning",
]
