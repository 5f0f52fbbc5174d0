"""The declarations of a voice's controls, such as its speed."""

import math
from dataclasses import dataclass
from typing import Any

from lt_tts.errors import UserError, require_number


@dataclass(frozen=True)
class Control:
    """The description and the valid values of one of a voice's `controls`.

    Args:
        description: What the control does, for the help of `lt-tts speak`.
        minimum: The smallest valid value.
        maximum: The largest valid value.
        integer: Whether only whole numbers are valid.
        scales_noise: Whether the control scales random noise. It is set to 0 when an ONNX graph is
            compared with PyTorch, because the two draw different noise.
    """

    description: str
    minimum: float = -math.inf
    maximum: float = math.inf
    integer: bool = False
    scales_noise: bool = False

    def validate(self, name: str, value: Any) -> None:
        """Raise a `UserError` that mentions `name` if `value` is not valid."""
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if self.minimum > -math.inf or self.maximum < math.inf:
            require_number(name, value, self.minimum, self.maximum)
        if not is_number or not math.isfinite(value):
            raise UserError(f"{name} must be a finite number; it is {value!r}.")
        if self.integer and not isinstance(value, int):
            raise UserError(f"{name} must be a whole number; it is {value!r}.")


#: Controls that mean the same for every voice that has them. At 1 they change nothing.
STANDARD_CONTROLS = {
    "speed": Control("a factor: 1.2 is faster", 0.25, 4),
    "pitch": Control("a factor: 1.2 is higher", 0.5, 2),
}
