"""How to take a step. Nothing here knows of speech."""

from lt_tts.engine.adversarial import DiscriminatorOutput
from lt_tts.engine.callbacks import Samples, StopOnSignal
from lt_tts.engine.checkpoints import Checkpoints
from lt_tts.engine.gan import GANModule, Generated
from lt_tts.engine.loaders import EvaluationLoader, StepLoader
from lt_tts.engine.media import Audio, ConfusionMatrix, Heatmaps, Histogram, Image, Table
from lt_tts.engine.schedules import Schedule
from lt_tts.engine.seq2seq import Seq2SeqModule
from lt_tts.engine.step import TrainingStalled
from lt_tts.engine.terms import Losses
from lt_tts.engine.update_config import UpdateConfig

__all__ = [
    "Audio",
    "Checkpoints",
    "ConfusionMatrix",
    "DiscriminatorOutput",
    "EvaluationLoader",
    "GANModule",
    "Generated",
    "Heatmaps",
    "Histogram",
    "Image",
    "Losses",
    "Samples",
    "Schedule",
    "Seq2SeqModule",
    "StepLoader",
    "StopOnSignal",
    "Table",
    "TrainingStalled",
    "UpdateConfig",
]
