"""Writing and logging what a task's `sample` makes."""

from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule, Trainer

from lt_tts.artifacts.checkpoint import step_name
from lt_tts.engine.callbacks.base import as_engine
from lt_tts.engine.lifecycle import StepObserver
from lt_tts.engine.publishing import publish_media
from lt_tts.errors import require_whole


class Samples(StepObserver):
    """Runs `sample(batch)` at each validation, or at an interval of its own, and at the last step.

    Files go to `directory/step-<step>/`, and to wandb and TensorBoard if they are in use. Under
    `trainer.predict`, each batch's go to `directory/predictions/batch-<number>/`.
    """

    def __init__(
        self,
        directory: str | Path,
        batch: Any,
        *,
        every_n_steps: int | None = None,
        every_n_epochs: int | None = None,
    ) -> None:
        require_whole("every_n_steps", every_n_steps or 0, 0)
        require_whole("every_n_epochs", every_n_epochs or 0, 0)
        self._directory, self._batch = Path(directory), batch
        self._intervals = every_n_steps, every_n_epochs
        self._logged_audio: dict[str, int] = {}

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._logged_audio.clear()

    def after_step(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = as_engine(pl_module)
        lifecycle = module._lifecycle
        due = (
            lifecycle.is_every(*self._intervals)
            if any(self._intervals)
            else lifecycle.validation_due
        )
        if not (due or (lifecycle.is_final and not lifecycle.interrupted)):
            return
        module._refresh_average()
        if trainer.is_global_zero:
            batch = trainer.precision_plugin.convert_input(self._batch)
            sample = module.predict_step(trainer.strategy.batch_to_device(batch), 0)
            media, step = module.postprocess(sample), trainer.global_step
            folder = self._directory / step_name(step)
            publish_media(media, folder, trainer.loggers, step, logged_audio=self._logged_audio)
        lifecycle.report.restart_clock()

    def on_predict_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if outputs is None:
            return
        number = batch_idx * trainer.world_size + trainer.global_rank
        predictions = f"predictions-{dataloader_idx}" if dataloader_idx else "predictions"
        folder = self._directory / predictions / f"batch-{number:06d}"
        publish_media(as_engine(pl_module).postprocess(outputs), folder, [], trainer.global_step)
