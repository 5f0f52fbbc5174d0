"""`compile=true`, for the networks that it can make faster."""

import logging

import torch
from torch import nn

_MOST_PARAMETERS_ON_CPU = 2_000_000

log = logging.getLogger(__name__)


def compile_network(network: nn.Module, device: torch.device, fixed_shapes: bool) -> None:
    """In place, so that its weights keep their names.

    On a CPU, the compiler would replace the faster convolutions of lt_tts's large networks.
    """
    ours = (part for part in network.modules() if type(part).__module__.startswith("lt_tts."))
    size = sum(weight.numel() for weight in {w for part in ours for w in part.parameters()})
    if device.type == "cpu" and size > _MOST_PARAMETERS_ON_CPU:
        log.info("%s stays uncompiled, which on a CPU is faster.", type(network).__name__)
    else:
        network.compile(dynamic=not fixed_shapes)
