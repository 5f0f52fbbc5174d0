"""Typed config sections, and the messages that mistakes in them get."""

import subprocess
import sys
from typing import Annotated, Literal

import pytest
from pydantic import Field

from lt_tts import UserError
from lt_tts.metrics.voice_scores import VOICE_METRICS
from lt_tts.settings import (
    NonNegativeNumber,
    Number,
    PositiveInt,
    ScoresConfig,
    Settings,
    Text,
    parse_settings,
)
from tests.cli.commands import train


class Filter(Settings):
    width: PositiveInt = 8
    kind: Literal["linear", "cubic"] | None = None


class Example(Settings):
    enabled: bool = False
    share: Annotated[Number, Field(ge=0, le=1)] = 0.5
    steps: PositiveInt | None = None
    label: Text | None = None
    sizes: list[int] | None = None
    weights: dict[str, NonNegativeNumber] | None = None
    filter: Filter | None = None


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"enabled": 1}, "model.enabled must be true or false; it is 1."),
        ({"share": 2}, "model.share must be a number, from 0 to 1; it is 2."),
        ({"share": True}, "model.share must be a number, from 0 to 1; it is True."),
        ({"share": float("nan")}, "model.share must be a number, from 0 to 1; it is nan."),
        ({"steps": 2.5}, "model.steps must be a whole number, at least 1, or null; it is 2.5."),
        ({"steps": True}, "model.steps must be a whole number, at least 1, or null; it is True."),
        ({"steps": "3"}, "model.steps must be a whole number, at least 1, or null; it is '3'."),
        ({"label": False}, "model.label must be text or null; it is False."),
        (
            {"sizes": [1, "a"]},
            "model.sizes must be a list (each item a whole number) or null; it is [1, 'a'].",
        ),
        ({"weights": {"mel": -1}}, "model.weights.mel must be a number, at least 0; it is -1."),
        ({"filter": 3}, "model.filter must be a section of keys and values or null; it is 3."),
        ({"filter": {"kind": "cubik"}}, "model.filter.kind cannot be 'cubik'. Did you mean cubic?"),
        ({"filter": {"widht": 2}}, "model.filter has no setting 'widht'. Did you mean width?"),
        ({"step": 2}, "model has no setting 'step'. Did you mean steps?"),
    ],
)
def test_error_names_the_key_the_value_and_what_is_allowed(values, message):
    with pytest.raises(UserError) as raised:
        parse_settings("model", Example, values)
    assert str(raised.value) == message


def test_valid_values_keep_their_types():
    settings = parse_settings("model", Example, {"share": 1, "label": 2024, "filter": {"width": 2}})
    assert type(settings.share) is int
    assert settings.label == "2024"
    assert settings.filter == Filter(width=2)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("+max_steps=5", "The config has no setting 'max_steps'."),
        ("seed=true", "seed must be a whole number, at least 0; it is True."),
        ("trainer.accumulate_grad_batches=2.5", "must be a whole number, at least 1; it is 2.5."),
        ("trainer.strategy=dpp", "trainer.strategy cannot be 'dpp'. Did you mean ddp?"),
        ("+trainer.min_step=5", "trainer has no setting 'min_step'. Did you mean min_steps?"),
        ("checkpoint.train_time_interval=soon", "train_time_interval must be a duration"),
        ("+checkpoint.keep_lats=1", "Did you mean keep_last?"),
        ("+samples.cont=1", "samples has no setting 'cont'. Did you mean count?"),
        ("+scores.names=[wre]", "An entry of scores.names cannot be 'wre'. Did you mean wer?"),
        ("+logger.projct=x", "logger has no setting 'projct'. Did you mean project?"),
        ("+data.batch_sise=1", "data has no setting 'batch_sise'. Did you mean batch_size?"),
        ("data.validation_size=2.5", "at least 0, or a share below 1, or null; it is 2.5."),
        ("data.mel.centered=1", "data.mel.centered must be true or false or null; it is 1."),
        ("+model.generator.chanels=5", "model.generator has no setting 'chanels'."),
        ("+model.generator_optimizer.beta=5", "Did you mean betas?"),
        ("model.generator_optimizer._target_=torch.optim.Adamw", "torch.optim has no Adamw. Did"),
    ],
)
def test_mistake_is_reported_before_any_rank_starts(override, message, monkeypatch):
    def refuse_to_start(*arguments):
        pytest.fail("The job was started.")

    monkeypatch.setattr("lt_tts.training.api.run_job", refuse_to_start)
    assert message in train(override, status=2).err


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.standardize_mels=1", "model.standardize_mels must be true or false; it is 1."),
        ("model.scores=[stio]", "Did you mean stoi?"),
        ("+model.discriminators.multiscale.weight=-1", "multiscale.weight must be a number, at"),
        ("+model.wav2vec.sample=5", "model.wav2vec has no setting 'sample'."),
    ],
)
def test_mistake_in_a_tasks_settings_is_reported_before_the_corpus_is_read(override, message):
    assert message in train(override, "data.path=nowhere", status=2).err


def test_scores_section_accepts_every_voice_metric():
    names = list(VOICE_METRICS)
    assert parse_settings("scores", ScoresConfig, {"names": names}).names == names


def test_inference_does_not_import_pydantic():
    program = (
        "import sys, lt_tts.cli.speak, lt_tts.cli.vocode, lt_tts.cli.export;"
        "from lt_tts.artifacts.registry import registered_networks; registered_networks();"
        "print('pydantic' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
