"""The training engine: Lightning modules that implement the training step for any model.

A task subclasses `Seq2SeqModule` or `GANModule` and defines its losses. The engine adds gradient
accumulation, mixed precision, DDP, weight averaging and exact resuming. Nothing in this package is
specific to speech.

To follow the code, start at `Seq2SeqModule.training_step`, and then read `step.py`.
"""

from lt_tts.engine.adversarial import DiscriminatorOutput
from lt_tts.engine.callbacks import Samples, StopOnSignal
from lt_tts.engine.checkpoints import Checkpoints
from lt_tts.engine.corpora import Corpora
from lt_tts.engine.gan import GANModule, Generated
from lt_tts.engine.loaders import EvaluationLoader, StepLoader
from lt_tts.engine.media import Audio, ConfusionMatrix, Heatmaps, Histogram, Image, Table
from lt_tts.engine.schedules import Schedule
from lt_tts.engine.seq2seq import Seq2SeqModule
from lt_tts.engine.step import TrainingStalled
from lt_tts.engine.terms import Losses
from lt_tts.engine.update_config import UpdateConfig
from lt_tts.errors import BadSampleError

__all__ = [
    "Audio",
    "BadSampleError",
    "Checkpoints",
    "ConfusionMatrix",
    "Corpora",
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
