"""The base class of typed config sections, and the function that parses a section into one.

This module imports pydantic, so only training code may import it.
"""

from collections.abc import Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from lt_tts.errors import UserError, suggestion

T = TypeVar("T")

#: Unknown keys are errors, and no value is converted: `true` is not 1, and 2.5 is not an int.
STRICT = ConfigDict(extra="forbid", strict=True, defer_build=True, protected_namespaces=())


def _number_to_text(value: object) -> object:
    return str(value) if type(value) in (int, float) else value


#: A name or a path. Hydra reads a name such as 2024 as a number, so numbers are accepted too.
Text = Annotated[str, BeforeValidator(_number_to_text)]
#: Unlike `float`, this leaves an int as it is, so stored settings and cache keys do not change.
Number = int | float
PositiveInt = Annotated[int, Field(ge=1)]
NonNegativeInt = Annotated[int, Field(ge=0)]
NonNegativeNumber = Annotated[Number, Field(ge=0)]
#: The arguments of a class, with or without its `_target_`. The class itself checks them.
Arguments = dict[str, Any]


class Settings(BaseModel):
    """Base class for a typed, immutable section of the config.

    Declare each key as an annotated attribute, as in any pydantic model. Error messages say what
    is allowed from the annotation and its bounds, or from `Field(description=...)` if it has one.
    """

    model_config = ConfigDict(**STRICT, frozen=True)

    def non_null(self) -> dict[str, Any]:
        """Return the settings whose values are not None."""
        return {key: value for key, value in self if value is not None}

    def __getitem__(self, key: str) -> Any:  # MOVED
        return dict(iter(self))[key]

    def get(self, key: str, default: Any = None) -> Any:  # MOVED
        return self.non_null().get(key, default)

    def keys(self) -> Any:  # MOVED
        return self.non_null().keys()

    def items(self) -> Any:  # MOVED
        return self.non_null().items()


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
        raise UserError(_explain(error, where, schema, values)) from None


def _explain(error: ValidationError, where: str, schema: Any, values: Any) -> str:
    """Describe the first mistake: its dotted key, the value given, and what is allowed."""
    first = error.errors()[0]
    key = where
    annotation = schema
    value = values
    # The location can go on into a list or a member of a union. The message stops at their key.
    for part in first["loc"]:
        section = _without_none(annotation)
        fields = getattr(section, "__pydantic_fields__", None)
        if not isinstance(value, Mapping):
            break
        if fields is not None:
            if part not in fields:
                known = [name for name in fields if not name.startswith("_")]
                return f"{key or 'The config'} has no setting {part!r}. {suggestion(part, known)}"
            annotation = Annotated[fields[part].annotation, fields[part]]
        elif get_origin(section) is dict:
            annotation = get_args(section)[1]
        else:
            break
        key = f"{key}.{part}" if key else str(part)
        value = value.get(part)

    if first["type"] == "missing":
        return f"{key} is missing. It must be {_describe(annotation)}."
    if first["type"] == "value_error":
        return f"{key}: {first['ctx']['error']}"
    choices = _without_none(annotation)
    if get_origin(choices) is Literal:
        return f"{key} cannot be {value!r}. {suggestion(value, map(str, get_args(choices)))}"
    return f"{key} must be {_describe(annotation)}; it is {value!r}."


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
