"""Low-rank adapters (LoRA) for any network, through peft."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from lt_tts.errors import UserError, construct, import_extra, suggest_choice


def with_lora(
    network: nn.Module, target_modules: str | Sequence[str] | None = None, **options: Any
) -> Any:
    """Freeze `network`, add adapters to it in place, and return it inside a `peft.PeftModel`.

    Args:
        network: The network, which is usually the result of a `from_pretrained`.
        target_modules: As in peft: the ends of the names of the layers that get an adapter, a
            regular expression for their whole names, or "all-linear". Unlike in peft, each name
            must match a layer.
        options: The other arguments of `peft.LoraConfig`, such as `r` and `modules_to_save`.
    """
    peft = import_extra("peft", "finetune", "LoRA")
    if not isinstance(target_modules, str):
        _require_layers(network, "target_modules", target_modules or ())
    _require_layers(network, "modules_to_save", options.get("modules_to_save") or ())
    config = construct("LoRA", peft.LoraConfig, {"target_modules": target_modules, **options})
    return peft.get_peft_model(network, config)


def _require_layers(network: nn.Module, setting: str, endings: Sequence[str]) -> None:
    names = [name for name, _ in network.named_modules()]
    for ending in endings:
        if not any(f".{name}".endswith(f".{ending}") for name in names):
            choices = {name.rpartition(".")[2] for name in names}
            advice = suggest_choice(ending, filter(str.isidentifier, choices))
            raise UserError(f"LoRA's {setting} has {ending!r}, which matches no layer. {advice}")
