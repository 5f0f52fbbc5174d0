"""Typed config sections, and the messages that mistakes in them get."""

from typing import Annotated, Literal

import pytest
from pydantic import Field

from lt_tts import UserError
from lt_tts.settings import NonNegativeNumber, Number, PositiveInt, Settings, Text, parse_settings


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
