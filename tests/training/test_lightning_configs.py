"""The config keys and habits that users bring from Lightning and from Hydra templates."""

import json
import re
from pathlib import Path

import pytest
import torch
import yaml
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import ModelCheckpoint
from torchmetrics.audio import ScaleInvariantSignalNoiseRatio

import lt_tts
from lt_tts import Seq2SeqModule
from lt_tts.artifacts.models import find_model
from lt_tts.engine import Checkpoints
from tests.cli.commands import TRAIN, command, load_weights, metric, run, saved_steps, tiny, train
from tests.engine.toys import assert_identical, examples, mlp

pytestmark = pytest.mark.filterwarnings("ignore:Attribute '(network|optimizer)'")

LIGHTNING = "lightning.pytorch"


class Task(Seq2SeqModule):
    """A module with a layer beside its network, hyperparameters, a metric and a plain score."""

    def __init__(self, network, width=4, **options):
        super().__init__(network, **options)
        self.save_hyperparameters()
        self.head = torch.nn.Linear(4, width)
        self.score_metrics["si_snr"] = ScaleInvariantSignalNoiseRatio()

    def losses(self, batch):
        return {"l1": (self.head(self.network(batch["x"])) - batch["y"]).abs().mean(dim=1)}

    def scores(self, batch):
        self.score_metrics["si_snr"].update(self.head(self.network(batch["x"])), batch["y"])
        return {"late": torch.full((len(batch["x"]),), float(self.global_step))}


class Pretrained(torch.nn.Linear):
    @classmethod
    def from_pretrained(cls, name):
        return cls(3, len(name)).eval()


class TrainerRecorder(Callback):
    """Writes the classes of the Trainer's first logger and checkpoint callback to a file."""

    def on_train_end(self, trainer, pl_module):
        names = [type(trainer.logger).__name__, type(trainer.checkpoint_callback).__name__]
        Path("classes.json").write_text(json.dumps(names))


def network():
    return mlp(3, 4)


def dataset():
    return examples(8, torch.float32)


def train_task(*overrides, status=0):
    """Write the user's config files for `Task`, and train it for six steps."""
    model = {
        "_target_": f"{__name__}.Task",
        "network": {"_target_": f"{__name__}.network"},
        "optimizer": {"name": "Adam", "lr": 0.02},
        "update": {"clip_norm": 5},
    }
    data = {split: {"_target_": f"{__name__}.dataset"} for split in ("train", "validation")}
    for group, content in (("model", model), ("data", data)):
        Path("conf", group).mkdir(parents=True, exist_ok=True)
        Path("conf", group, "mine.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    defaults = (
        "model=mine",
        "data=mine",
        "run_dir=run",
        "logger=none",
        "trainer=cpu",
        "trainer.max_steps=6",
        "trainer.val_check_interval=2",
    )
    return command("train", "--config-dir", "conf", *defaults, *overrides, status=status)


def best_step():
    return find_model("run").step


def test_torchmetric_decides_which_checkpoint_is_best():
    train_task("checkpoint.monitor=val/si_snr", "callbacks=early_stopping")
    scores = metric("run", "val/si_snr")
    assert best_step() == max(scores, key=scores.get) != min(scores, key=scores.get)


def test_score_of_unknown_direction_needs_a_mode():
    assert "Set checkpoint.mode" in train_task("checkpoint.monitor=val/late", status=2).err
    assert not saved_steps("run")
    train_task("checkpoint.monitor=val/late", "checkpoint.mode=min")
    assert best_step() == 2


def test_layer_beside_the_network_is_saved_resumed_and_fine_tuned():
    assert "`export` do not: head.weight" in train_task("trainer.max_steps=2").out
    early = load_weights("run")["head.weight"].clone()
    train_task()
    train_task("run_dir=whole")
    assert_identical(load_weights("run"), load_weights("whole"))
    assert not torch.equal(load_weights("run")["head.weight"], early)
    train_task("run_dir=tuned", "init_from=run", "model.optimizer.lr=0", "seed=1")
    assert_identical(load_weights("tuned"), load_weights("run"))


def test_network_can_come_from_a_classmethod():
    target = f"model.network._target_={__name__}.Pretrained.from_pretrained"
    assert "eval mode" not in train_task(target, "+model.network.name=four").err
    assert lt_tts.load("run", trust=True).out_features == 4


def test_trainers_own_callbacks_and_logger_are_used():
    logger = f"+trainer.logger={{_target_:{LIGHTNING}.loggers.CSVLogger,save_dir:csv}}"
    train_task(f"+trainer.callbacks=[{{_target_:{__name__}.TrainerRecorder}}]", logger)
    assert json.loads(Path("classes.json").read_text()) == ["CSVLogger", "Checkpoints"]
    assert "val/l1" in next(Path("csv").rglob("metrics.csv")).read_text()
    assert list(metric("run", "val/l1")) == [2, 4, 6]


def test_lightnings_callbacks_still_print(caplog):
    train_task(
        "+trainer.enable_model_summary=true",
        "callbacks=early_stopping",
        "+callbacks.early_stopping.verbose=true",
    )
    assert "Metric val/loss improved" in caplog.text
    assert "GPU available" not in caplog.text


def test_stock_model_checkpoint_ranks_each_step_by_its_own_score():
    settings = (
        "monitor:val/late,mode:max,every_n_train_steps:2,filename:'best-{step}-{val/late}',"
        "auto_insert_metric_name:false"
    )
    train_task(f"+callbacks.mine={{_target_:{LIGHTNING}.callbacks.ModelCheckpoint,{settings}}}")
    assert [path.name for path in Path("run/checkpoints").glob("best-*")] == ["best-6-6.0.ckpt"]


def test_checkpoint_section_takes_model_checkpoints_arguments():
    assert issubclass(Checkpoints, ModelCheckpoint)
    settings = "monitor=val/late", "mode=min", "save_top_k=2", "save_last=true", "keep_last=1"
    train_task(
        *(f"checkpoint.{setting}" for setting in settings), "checkpoint.train_time_interval=2h"
    )
    assert saved_steps("run") == [2, 4, 6]
    assert torch.load("run/checkpoints/last.ckpt")["global_step"] == 6
    assert "Resuming from step 6" in train_task("ckpt_path=run/checkpoints/last.ckpt").out


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("checkpoint.keep_best=2", "Write checkpoint.save_top_k"),
        ("+checkpoint.every_n_steps=2", "Write checkpoint.every_n_train_steps"),
        ("+checkpoint.dirpath=elsewhere", "add a ModelCheckpoint of your own"),
        (f"checkpoint._target_={LIGHTNING}.callbacks.ModelCheckpoint", "or a subclass"),
        ("+trainer.logger=false", "write logger=NAME"),
        ("+trainer.callbacks=[early_stopping]", "write callbacks=NAME"),
        ("debug=overfitt", "Did you mean overfit"),
    ],
)
def test_unusable_setting_is_refused(override, message):
    assert message in train_task(override, status=2).err


@pytest.mark.parametrize(
    ("choice", "steps"), [("default", 10), ("limit", 6), ("overfit", 40), ("profiler", 20)]
)
def test_debug_run_has_its_own_folder(choice, steps):
    train_task("trainer.max_steps=1")  # This writes the config files.
    arguments = "--config-dir", "conf", "model=mine", "data=mine", "+data.batch_size=4"
    command("train", *arguments, f"debug={choice}")
    (folder,) = Path("runs").iterdir()
    assert re.fullmatch(r"mine-mine-debug-\d{8}-\d{6}", folder.name)
    assert saved_steps(folder)[-1] == steps
    assert not (folder / "wandb").exists()
    assert any(folder.glob("profile/*")) == (choice == "profiler")


def test_debugging_leaves_a_real_run_alone():
    train_task()
    before = Path("run/config.yaml").read_text()
    assert "holds a run without debug=" in train_task("debug=overfit", status=2).err
    assert "Finished at step 1" in train_task("debug=fdr").out
    assert Path("run/config.yaml").read_text() == before


def test_validate_at_start_prints_scores_and_does_not_change_training():
    output = train("run_dir=run", "validate_at_start=true").out
    scores = metric("run", "val/mel_l1")
    assert re.search(rf"val/mel_l1 +{scores[0]:.4f} +{scores[4]:.4f} +lower", output)
    train("run_dir=plain")
    assert_identical(load_weights("run"), load_weights("plain"))


@pytest.mark.slow
def test_two_cpu_ranks_with_a_callback_that_needs_a_logger():
    monitor = f"+callbacks.rate._target_={LIGHTNING}.callbacks.LearningRateMonitor"
    settings = "run_dir=run", "trainer.log_every_n_steps=1", "validate_at_start=true"
    output = run([*TRAIN, *tiny("trainer=ddp_sim", monitor, *settings)])
    assert "2 x cpu" in output
    assert metric("run", "lr-Adam")


def test_invalid_yaml_file_is_named():
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/broken.yaml").write_text("seed: 1\n  trust: [\n")
    assert 'broken.yaml", line 2' in train_task("experiment=broken", status=2).err
