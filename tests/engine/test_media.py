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
from tests.engine.toys import Regression, assert_identical, build, examples, fit, make_trainer, mlp
from tests.engine.toys import weights as weights_of

BATCH = default_collate(examples(4))


class Shown(Regression):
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


def shown(middle=None):
    torch.manual_seed(0)
    return Shown(mlp(3, 4, middle), seed=0).double()


def first_value(folder):
    with Path(folder, "first.csv").open() as file:
        [row] = csv.DictReader(file)
    assert row["name"] == 'a, "b"'
    return float(row["value"])


def test_every_kind_reaches_files_tensorboard_and_wandb():
    loggers = [TensorBoardLogger("board", "", ""), WandbLogger(save_dir=".", offline=True)]
    task = shown()
    try:
        fit(task, examples(8), max_steps=2, logger=loggers, callbacks=[Samples("out", BATCH)])
    finally:
        wandb.teardown()
    folder = Path("out/step-00000002")
    assert first_value(folder) == task.network(BATCH["x"])[0, 0].item()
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
def test_samples_in_either_mode_leave_training_as_it_was(train_mode):
    watched, alone = shown(nn.BatchNorm1d(6)), shown(nn.BatchNorm1d(6))
    watched.sample_in_train_mode = train_mode
    fit(watched, examples(8), max_steps=3, callbacks=[Samples("out", BATCH, every_n_steps=1)])
    fit(alone, examples(8), max_steps=3)
    assert_identical(weights_of(watched), weights_of(alone))
    expected = alone.train(train_mode).network(BATCH["x"])[0, 0].item()
    assert first_value("out/step-00000003") == expected


def test_predict_returns_the_samples_and_writes_each_batchs_media():
    task, trainer = shown(), make_trainer(callbacks=[Samples("out", BATCH)])
    samples = trainer.predict(task, DataLoader(examples(5), batch_size=2))
    written = [first_value(folder) for folder in sorted(Path("out/predictions").iterdir())]
    assert written == [float(sample[0, 0]) for sample in samples]
    assert len(set(written)) == 3


def test_a_sample_that_is_no_media_says_what_to_return():
    task = build("regression")
    task.sample = lambda batch: batch["x"]
    with pytest.raises(UserError, match="make it in postprocess"):
        fit(task, examples(8), max_steps=1, callbacks=[Samples("out", BATCH)])
