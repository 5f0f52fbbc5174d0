"""Typed config sections: their base class, their parser, and the sections that tasks read.

This module imports pydantic, so only training code may import it.
"""

import difflib
import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.fields import FieldInfo

from lt_tts.errors import UserError, suggest_choice

T = TypeVar("T")

_CHECKPOINTS = "lt_tts.engine.Checkpoints"
# Resuming, and every command that takes a run folder, depend on where and how files are saved.
_FIXED_CHECKPOINT_ARGUMENTS = (
    "dirpath",
    "filename",
    "save_weights_only",
    "auto_insert_metric_name",
)
#: Other names for keys of `checkpoint`. Older checkpoints store them, and users try them.
CHECKPOINT_SYNONYMS = {"keep_best": "save_top_k", "every_n_steps": "every_n_train_steps"}
SECOND_CHECKPOINT_ADVICE = (
    "For more files, add a ModelCheckpoint of your own: "
    "+callbacks.mine._target_=lightning.pytorch.callbacks.ModelCheckpoint"
)

#: Unknown keys are errors, and no value is converted: `true` is not 1, and 2.5 is not an int.
STRICT = ConfigDict(extra="forbid", strict=True, defer_build=True, protected_namespaces=())


def _number_to_text(value: object) -> object:
    return str(value) if type(value) in (int, float) else value


_TIME_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _parse_duration(value: object) -> object:
    """Return a timedelta, or the value unchanged so that it is reported as not allowed."""
    if isinstance(value, Mapping):
        try:
            return timedelta(**value)
        except TypeError:
            return value
    short = re.fullmatch(r"(\d+(?:\.\d+)?)([smhd]?)", str(value))
    if short:
        return timedelta(**{_TIME_UNITS[short[2] or "s"]: float(short[1])})
    clock = re.fullmatch(r"(?:(\d+):)?(\d+):(\d+):(\d+)", str(value))
    if clock:
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    return value


#: A name or a path. Hydra reads a name such as 2024 as a number, so numbers are accepted too.
Text = Annotated[str, BeforeValidator(_number_to_text)]
#: Unlike `float`, this leaves an int as it is, so stored settings and cache keys do not change.
Number = int | float
PositiveInt = Annotated[int, Field(ge=1)]
NonNegativeInt = Annotated[int, Field(ge=0)]
NonNegativeNumber = Annotated[Number, Field(ge=0)]
Duration = Annotated[
    timedelta,
    BeforeValidator(_parse_duration),
    Field(description="a duration (DD:HH:MM:SS, or such as 90s, 30m, 12h, 2d)"),
]
#: The arguments of a class, with or without its `_target_`. The class itself checks them.
Arguments = dict[str, Any]


class Settings(BaseModel):
    """Base class for a typed, immutable section of the config.

    Declare each key as an annotated attribute, as in any pydantic model. Error messages say what
    is allowed from the annotation and its bounds, or from `Field(description=...)` if it has one.
    `Field(title=...)` gives the unit, such as "in hertz".
    """

    model_config = ConfigDict(**STRICT, frozen=True)

    def non_null(self) -> dict[str, Any]:
        """Return the settings whose values are not None."""
        return {key: value for key, value in self if value is not None}


class CheckpointConfig(Settings):
    """The `checkpoint` section: the arguments of `lt_tts.engine.Checkpoints`, or of a subclass."""

    # A subclass may take more arguments. `_check_extra_keys` forbids them otherwise.
    model_config = ConfigDict(extra="allow")

    target: str = Field(default=_CHECKPOINTS, alias="_target_")
    monitor: str | None = None
    mode: Literal["min", "max"] | None = None
    save_top_k: Annotated[int, Field(ge=-1)] = 1
    save_last: bool | Literal["link"] | None = None
    every_n_train_steps: NonNegativeInt | None = None
    every_n_epochs: NonNegativeInt | None = None
    train_time_interval: Duration | None = None
    save_on_exception: bool = False
    verbose: bool = False
    keep_last: PositiveInt | Literal[-1] = 2
    start_step: NonNegativeInt = 0

    @model_validator(mode="after")
    def _check_extra_keys(self) -> Self:
        for name in self.model_extra or {}:
            if name in CHECKPOINT_SYNONYMS:
                raise UserError(explain_checkpoint_synonym(name))
            if name in _FIXED_CHECKPOINT_ARGUMENTS:
                raise UserError(
                    f"checkpoint.{name} cannot be set: a run resumes from the step-*.ckpt files "
                    f"in <run_dir>/checkpoints. {SECOND_CHECKPOINT_ADVICE}"
                )
            if self.target == _CHECKPOINTS:
                raise UserError(explain_unknown_key("checkpoint", type(self), name))
        return self

    def arguments(self) -> dict[str, Any]:
        """Return the callback's arguments that the config sets."""
        return self.model_dump(exclude={"target"}, exclude_unset=True)


def explain_checkpoint_synonym(name: str) -> str:
    """Return the error message for a key of `CHECKPOINT_SYNONYMS`."""
    return (
        f"There is no setting checkpoint.{name}. Write checkpoint.{CHECKPOINT_SYNONYMS[name]}, as "
        "in ModelCheckpoint."
    )


class SamplesConfig(Settings):
    """The `samples` section. `texts` and `speaker` apply to voices only."""

    count: NonNegativeInt = 3
    every_n_steps: NonNegativeInt | None = None
    every_n_epochs: NonNegativeInt | None = None
    texts: list[Text] | Text | None = None
    speaker: Text | None = None


class ScoresConfig(Settings):
    """The `scores` section: perceptual metrics of a voice's speech.

    With `names` set to None, the default metrics are computed, if their models can be loaded.
    """

    names: list[Literal["identity", "intonation", "pace", "wer", "quality", "likeness"]] | None = []
    count: PositiveInt = 16
    whisper: Text | None = None
    quality_model: Text | None = None
    speaker_model: Text | None = None


def parse_settings(where: str, schema: type[T], values: Mapping[str, Any]) -> T:
    """Parse a config section into `schema`, a `Settings` class or a pydantic dataclass.

    Args:
        where: The section's dotted key, for error messages. It is empty for the whole config.
        schema: The class to build.
        values: The section as plain data.

    Raises:
        UserError: If a key is unknown or missing, or a value is not allowed.
    """
    try:
        return schema(**{str(key): value for key, value in values.items()})
    except ValidationError as error:
        raise UserError(explain_validation_error(error, where, schema, values)) from None


def explain_validation_error(error: ValidationError, where: str, schema: Any, values: Any) -> str:
    """Describe the first mistake in `error`: its dotted key, its value, and what is allowed."""
    first = error.errors()[0]
    key = where
    unit = ""
    annotation = schema
    value = values
    # The location may go on into a member of a union. The message stops at the union's key.
    for part in first["loc"]:
        section = _without_none(annotation)
        if isinstance(value, Mapping) and hasattr(section, "__pydantic_fields__"):
            field = _fields_by_key(section).get(str(part))
            if field is None:
                return explain_unknown_key(key, section, part)
            annotation = Annotated[field.annotation, field]
            unit = f", {field.title}," if field.title else ""
        elif isinstance(value, Mapping) and get_origin(section) is dict:
            annotation = get_args(section)[1]
        elif isinstance(value, list) and get_origin(section) is list:
            choices = _list_choices(get_args(section)[0])
            if choices:
                item = value[int(part)]
                return f"An entry of {key} cannot be {item!r}. {suggest_choice(item, choices)}"
            break
        else:
            break
        key = f"{key}.{part}" if key else str(part)
        value = value.get(part)

    if first["type"] == "missing":
        return f"{key} is missing. It must be {_describe(annotation)}."
    if first["type"] == "value_error":
        return f"{key}: {first['ctx']['error']}"
    choices = _list_choices(annotation)
    is_typo = isinstance(value, str) and difflib.get_close_matches(value, choices)
    if is_typo or get_origin(_without_none(annotation)) is Literal:
        return f"{key} cannot be {value!r}. {suggest_choice(value, choices)}"
    return f"{key}{unit} must be {_describe(annotation)}; it is {value!r}."


def explain_unknown_key(where: str, schema: Any, key: object) -> str:
    """Return the error message for a key that `schema` does not declare."""
    known = [name for name in _fields_by_key(schema) if not name.startswith("_")]
    return f"{where or 'The config'} has no setting {key!r}. {suggest_choice(key, known)}"


def _fields_by_key(schema: Any) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in schema.__pydantic_fields__.items()}


def _list_choices(annotation: Any) -> list[str]:
    """Return the values of each `Literal` that an annotation allows."""
    annotation = _without_none(annotation)
    if get_origin(annotation) is Literal:
        return list(dict.fromkeys(map(str, get_args(annotation))))
    choices = []
    if get_origin(annotation) in (Union, UnionType):
        for member in get_args(annotation):
            choices += _list_choices(member)
    return choices


def _without_none(annotation: Any) -> Any:
    """Return `X` for `X | None` or `Annotated[X, ...]`, and any other annotation unchanged."""
    if get_origin(annotation) is Annotated:
        return _without_none(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        members = [member for member in get_args(annotation) if member is not NoneType]
        if len(members) == 1:
            return _without_none(members[0])
    return annotation


_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    NoneType: "null",
}
_BOUND_NAMES = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def _describe(annotation: Any) -> str:
    """Return the values that an annotation allows, in words."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        fields = [item for item in arguments[1:] if isinstance(item, FieldInfo)]
        for field in fields:
            if field.description:
                return field.description
        return _describe(arguments[0]) + _describe_bounds(fields)
    if origin in (Union, UnionType):
        members = [member for member in arguments if member is not int or float not in arguments]
        names = [_describe(member) for member in members]
        return (", or " if "," in "".join(names) else " or ").join(names)
    if origin is Literal:
        return " or ".join(map(str, arguments))
    if origin is list:
        return "a list" if arguments[0] is Any else f"a list (each item {_describe(arguments[0])})"
    return _TYPE_NAMES.get(annotation, "a section of keys and values")


def _describe_bounds(fields: Sequence[FieldInfo]) -> str:
    bounds = {}
    for field in fields:
        for constraint in field.metadata:
            for name in _BOUND_NAMES:
                if hasattr(constraint, name):
                    bounds[name] = getattr(constraint, name)
    if set(bounds) == {"ge", "le"}:
        return f", from {bounds['ge']} to {bounds['le']}"
    return "".join(f", {_BOUND_NAMES[name]} {bound}" for name, bound in bounds.items())
