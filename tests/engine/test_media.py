"""Tests for logging samples to files, TensorBoard and wandb."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch
import wandb
from lightning.pytorch.loggers import TensorBoardLogger, WandbLogger
from matplotlib.image import imread
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.data import DataLoader, default_collate

from lt_tts import UserError
from lt_tts.engine import ConfusionMatrix, Histogram, Image, Samples, Table
from tests.cli.wandb_file import offline_runs
from tests.engine.toys import (
    Regression,
    assert_identical,
    build,
    examples,
    fit,
    make_trainer,
    mlp,
    weights,
)

BATCH = default_collate(examples(4))


class SamplingTask(Regression):
    """A task that logs an image, a histogram, a confusion matrix and a table."""

    def sample(self, batch):
        return self.network(batch["x"])

    def postprocess(self, sample):
        shades = torch.tensor([0, 0.2, 0.8, 1])[:, None, None, None].expand(4, 1, 200, 200)
        return {
            "grid": Image(shades),
            "outputs": Histogram(torch.cat([sample.flatten(), torch.tensor([torch.nan])])),
            "mistakes": ConfusionMatrix(["$a", "b"], torch.tensor([[3, 1], [0, 2]])),
            "first": Table(["name", "value"], [['a, "b"', float(sample[0, 0])]]),
        }


def build_task(middle=None):
    torch.manual_seed(0)
    return SamplingTask(mlp(3, 4, middle), seed=0).double()


def read_first_output(folder):
    """Return the network's first output, from the table that was written to `folder`."""
    with Path(folder, "first.csv").open() as file:
        [row] = csv.DictReader(file)
    assert row["name"] == 'a, "b"'
    return float(row["value"])


def test_media_is_written_to_files_tensorboard_and_wandb():
    loggers = [TensorBoardLogger("board", "", ""), WandbLogger(save_dir=".", offline=True)]
    task = build_task()
    try:
        fit(task, examples(8), max_steps=2, logger=loggers, callbacks=[Samples("out", BATCH)])
    finally:
        wandb.teardown()
    folder = Path("out/step-00000002")
    assert read_first_output(folder) == task.network(BATCH["x"])[0, 0].item()
    grid = imread(folder / "grid.png")[..., 0]
    np.testing.assert_allclose(grid[100::200, 100::200], [[0, 0.2], [0.8, 1]], atol=0.01)

    board = EventAccumulator("board").Reload()
    assert set(board.Tags()["images"]) == {"samples/grid", "samples/mistakes"}
    [event] = board.Histograms("samples/outputs")
    assert (event.step, event.histogram_value.num) == (2, 16)
    assert b'a, "b"' in board.Tensors("samples/first/text_summary")[0].tensor_proto.string_val[0]

    [run] = offline_runs(".")
    kinds = {"grid": "image-file", "outputs": "histogram", "first": "table-file"}
    for name, kind in kinds.items():
        assert run.series(f"samples/{name}._type") == {2: kind}
    assert sum(run.series("samples/outputs.values")[2]) == 16


@pytest.mark.parametrize("train_mode", [False, True])
def test_sampling_does_not_affect_training(train_mode):
    with_samples = build_task(nn.BatchNorm1d(6))
    without_samples = build_task(nn.BatchNorm1d(6))
    with_samples.sample_in_train_mode = train_mode
    fit(with_samples, examples(8), max_steps=3, callbacks=[Samples("out", BATCH, every_n_steps=1)])
    fit(without_samples, examples(8), max_steps=3)
    assert_identical(weights(with_samples), weights(without_samples))
    expected = without_samples.train(train_mode).network(BATCH["x"])[0, 0].item()
    assert read_first_output("out/step-00000003") == expected


def test_predict_returns_samples_and_writes_media():
    task = build_task()
    trainer = make_trainer(callbacks=[Samples("out", BATCH)])
    samples = trainer.predict(task, DataLoader(examples(5), batch_size=2))
    written = [read_first_output(folder) for folder in sorted(Path("out/predictions").iterdir())]
    assert written == [float(sample[0, 0]) for sample in samples]
    assert len(set(written)) == 3


def test_sample_that_is_not_media_raises():
    task = build("regression")
    task.sample = lambda batch: batch["x"]
    with pytest.raises(UserError, match="make it in postprocess"):
        fit(task, examples(8), max_steps=1, callbacks=[Samples("out", BATCH)])
