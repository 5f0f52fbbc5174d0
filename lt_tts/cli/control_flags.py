"""The flags of `lt-tts speak` that set a voice's controls, such as `--speed` and `--noise`."""

import argparse
from collections.abc import Sequence
from typing import Any

from lt_tts.artifacts.registry import registered_networks
from lt_tts.artifacts.runtimes import registered_runtimes
from lt_tts.cli.main import known_flags, unknown_flags
from lt_tts.controls import STANDARD_CONTROLS
from lt_tts.errors import UserError, suggest_choice
from lt_tts.inference import Voice


class _StoreControl(argparse.Action):
    """Collects the values of control flags in the dict `controls`, by the controls' names."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        flag = self.option_strings[0]
        try:
            number = float(values)
        except (TypeError, ValueError):
            if self.help is argparse.SUPPRESS:
                other_flags = set(known_flags(parser)) - {flag}
                raise UserError(
                    f"There is no option {flag}. {suggest_choice(flag, other_flags)} If it is one "
                    "of this voice's controls, give it a number."
                ) from None
            raise UserError(f"{flag} takes a number, not {values!r}.") from None
        namespace.controls = {**namespace.controls, _from_flag(flag): number}


def add_control_flags(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    """Add a flag for each control of the shipped voices, and for any unknown flag in `arguments`.

    An unknown flag may be a control of a voice from outside lt_tts. The voice checks it later.
    """
    parser.set_defaults(controls={})
    parser.allow_abbrev = False  # Otherwise a control called `form` would be taken for --format.
    group = parser.add_argument_group(
        "controls", "Each of a voice's controls is a flag. `lt-tts speak MODEL --help` lists them."
    )
    # Listing every network's controls imports torch, which a voice with a runtime does not need.
    runtime_controls = [
        name for item in registered_runtimes().values() for name in item.control_specs
    ]
    descriptions = dict.fromkeys([*STANDARD_CONTROLS, *runtime_controls], "")
    other_flags = set(unknown_flags(parser, arguments)) - set(map(_to_flag, descriptions))
    if other_flags or "-h" in arguments or "--help" in arguments:
        descriptions = _describe_shipped_controls()
    for name, description in descriptions.items():
        group.add_argument(_to_flag(name), action=_StoreControl, metavar="X", help=description)
    for flag in unknown_flags(parser, arguments):
        group.add_argument(
            flag, action=_StoreControl, dest=argparse.SUPPRESS, nargs="?", help=argparse.SUPPRESS
        )


def convert_controls(voice: Voice, numbers: dict[str, float]) -> dict[str, Any]:
    """Convert the whole numbers among the flags' values to `int` where `voice` expects that."""
    controls: dict[str, Any] = dict(numbers)
    for name, number in numbers.items():
        expects_int = voice.control_spec(name).integer or isinstance(voice.controls.get(name), int)
        if expects_int and number.is_integer():
            controls[name] = int(number)
    return controls


def describe_controls(voice: Voice) -> str:
    """Return the section of the help that lists one voice's controls with their defaults."""
    lines = [f"controls of {voice.path}:"]
    for name, default in voice.controls.items():
        text = f"{voice.control_spec(name).description} (default: {default:g})".strip()
        lines.append(f"  {_to_flag(name) + ' X':21} {text}")
    return "\n".join(lines)


def _describe_shipped_controls() -> dict[str, str]:
    descriptions = {name: spec.description for name, spec in STANDARD_CONTROLS.items()}
    for network_class in registered_networks().values():
        for name, spec in getattr(network_class, "control_specs", {}).items():
            descriptions.setdefault(name, f"{network_class.__name__}: {spec.description}")
    return descriptions


def _to_flag(control: str) -> str:
    return "--" + control.replace("_", "-")


def _from_flag(flag: str) -> str:
    return flag.removeprefix("--").replace("-", "_")
