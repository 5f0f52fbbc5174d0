"""Fine-tuning a transformers model in a task of the user's own, with peft."""

import shutil
from pathlib import Path

import pytest
import torch
import yaml

import lt_tts
from lt_tts import Seq2SeqModule, UserError
from lt_tts.artifacts.models import find_model
from lt_tts.networks import with_lora
from tests.cli.commands import command, load_weights
from tests.engine.toys import assert_identical
from tests.mock_hub import serve_hub

pytestmark = pytest.mark.peers


class Task(Seq2SeqModule):
    def losses(self, batch):
        assert self.network.bert.encoder.layer[0].attention.self.dropout.training == self.training
        logits = self.network(batch["tokens"]).logits
        return {"class": torch.nn.functional.cross_entropy(logits, batch["y"], reduction="none")}


def dataset():
    return [{"tokens": torch.arange(4) + index, "y": index % 2} for index in range(4)]


def write_bert(folder, seed):
    """Write an encoder without a classifier, and return its files by name."""
    from transformers import BertConfig, BertModel

    torch.manual_seed(seed)
    sizes = {"num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    BertModel(BertConfig(vocab_size=9, hidden_size=8, **sizes)).save_pretrained(folder)
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def train(base, adapters, *overrides):
    pretrained = {
        "_target_": "transformers.AutoModelForSequenceClassification.from_pretrained",
        "pretrained_model_name_or_path": base,
    }
    settings = {"r": 2, "target_modules": ["query", "value"]}
    networks = {
        "with_lora": {"_target_": "lt_tts.networks.with_lora", "network": pretrained, **settings},
        "peft": {
            "_target_": "peft.get_peft_model",
            "model": pretrained,
            "peft_config": {"_target_": "peft.LoraConfig", **settings},
        },
        None: pretrained,
    }
    model = {"_target_": f"{__name__}.Task", "network": networks[adapters]}
    data = {"train": {"_target_": f"{__name__}.dataset"}, "batch_size": 2}
    for group, content in (("model", model), ("data", data)):
        Path("conf", group).mkdir(parents=True, exist_ok=True)
        Path("conf", group, "mine.yaml").write_text(yaml.safe_dump(content))
    common = ["model=mine", "data=mine", "logger=none", "trainer=cpu", "trainer.max_steps=2"]
    return command("train", "--config-dir", "conf", *common, "run_dir=run", *overrides)


def compute_logits(model):
    return lt_tts.load(model, trust=True)(torch.arange(5)[None]).logits


@pytest.mark.parametrize("adapters", ["with_lora", "peft", None])
def test_checkpoint_is_small_and_export_needs_no_base(adapters, monkeypatch):
    write_bert("base", seed=0)
    overrides = [] if adapters else ["+model.update.train_only=['*.query','*.value']"]
    assert "eval mode" not in train("base", adapters, *overrides).err
    stored = [name for name in load_weights("run") if "query" not in name and "value" not in name]
    # The classifier is frozen, but its weight is random.
    assert [name.split(".")[-2:] for name in stored] == [["classifier", "weight"]]
    assert not any("base_layer" in name for name in load_weights("run"))

    home = Path.cwd()
    monkeypatch.chdir("conf")
    expected = compute_logits(home / "run")
    command("export", home / "run", "-o", "export", "--trust")
    shutil.rmtree(home / "base")
    assert_identical(compute_logits("export"), expected)
    assert str(home) not in Path("export/config.json").read_text()


def test_adapters_that_rewrite_the_base_keep_its_layers():
    write_bert("base", seed=0)
    train("base", "with_lora", "+model.network.init_lora_weights=pissa")
    assert sum("base_layer.weight" in name for name in load_weights("run")) == 4


def test_run_keeps_its_revision_when_the_hub_moves_on(monkeypatch):
    with serve_hub(monkeypatch, {"me/bert": write_bert("first", seed=0)}) as hub:
        train("me/bert", "with_lora", "run_dir=whole", "trainer.max_steps=4")
        train("me/bert", "with_lora")
        hub.repositories["me/bert"] = write_bert("second", seed=1)
        hub.commit = "b" * 40
        train("me/bert", "with_lora", "trainer.max_steps=4")
        assert Path("hub/models--me--bert/snapshots", hub.commit, "model.safetensors").exists()
        assert find_model("run").header["bases"]["network"]["models"] == {"me/bert": "a" * 40}
        assert_identical(compute_logits("run"), compute_logits("whole"))


def test_target_that_matches_nothing_raises():
    network = torch.nn.ModuleDict({"query": torch.nn.Linear(2, 2), "value": torch.nn.Linear(2, 2)})
    with pytest.raises(UserError, match=r"'valeu', which matches no layer\. Did you mean value"):
        with_lora(network, ["query", "valeu"])
