"""A run's config, checked once."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from lt_tts.errors import UserError, require_whole


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """conf/config.yaml describes each key. `plain` is the whole config, as it is saved."""

    plain: dict[str, Any]
    run_dir: Path
    ckpt_path: object
    init_from: str | None
    init_strict: bool
    trust: bool
    seed: int
    validate_at_start: bool
    is_debug: bool
    compile: bool
    tf32: bool
    log_time_parts: bool
    model: dict[str, Any]
    data: dict[str, Any]
    trainer: dict[str, Any]
    checkpoint: dict[str, Any]
    samples: dict[str, Any]
    scores: dict[str, Any] | None
    logger: dict[str, Any]
    callbacks: dict[str, Any] | None

    @classmethod
    def parse(cls, plain: dict[str, Any]) -> "RunConfig":
        values = {each.name: plain.get(each.name) for each in fields(cls)}
        for name in (each.name for each in fields(cls) if each.type is bool):
            if not isinstance(values[name], bool):
                raise UserError(f"{name} is true or false; it cannot be {values[name]!r}.")
        require_whole("seed", plain["seed"], 0)
        require_whole("samples.count", plain["samples"]["count"], 0)
        parsed: Any = values | {"plain": plain, "run_dir": Path(plain["run_dir"]).expanduser()}
        return cls(**parsed)
