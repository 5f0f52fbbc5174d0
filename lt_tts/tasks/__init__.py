"""The shipped tasks, and the classes that a user's own task builds on. See docs/extending.md."""

from lt_tts.artifacts.info import ModelInfo
from lt_tts.data.datamodules import DatasetsModule
from lt_tts.data.voice_corpus import VoiceCorpus
from lt_tts.tasks.acoustic.data import VoiceData
from lt_tts.tasks.acoustic.module import VoiceTask
from lt_tts.tasks.classifier.module import ClassifierTask
from lt_tts.tasks.recognizer.module import RecognizerTask
from lt_tts.tasks.spec import TaskRequest, TaskSetup
from lt_tts.tasks.vocoder.module import VocoderTask

__all__ = [
    "ClassifierTask",
    "DatasetsModule",
    "ModelInfo",
    "RecognizerTask",
    "TaskRequest",
    "TaskSetup",
    "VocoderTask",
    "VoiceCorpus",
    "VoiceData",
    "VoiceTask",
]
