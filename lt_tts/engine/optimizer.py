"""One network's optimizer: its parameter groups, its scheduled rate, and what a resume restores."""

import logging
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from lt_tts.engine.module_state import matching
from lt_tts.engine.update_config import OptimizerFactory, UpdateConfig
from lt_tts.errors import UserError

log = logging.getLogger(__name__)

#: Parameters by their names in the LightningModule.
Named = Mapping[str, nn.Parameter]


class ManagedOptimizer:
    """Builds the default optimizer, or takes the one that a task's `configure_optimizers` made.

    The default optimizer holds the parameters that require a gradient, and takes in each other
    parameter once it is unfrozen. A task's own optimizer holds what the task put in it.
    """

    def __init__(self, role: str, factory: OptimizerFactory, config: UpdateConfig) -> None:
        if not callable(factory):
            raise UserError(
                f"The {role}'s optimizer must be a function of the parameters, such as "
                "functools.partial(torch.optim.Adam, lr=1e-4)."
            )
        self._role, self._factory, self._config = role, factory, config
        self._default: Optimizer | None = None
        self._saved: Mapping[str, Any] | None = None

    def apply_train_only(self, owned: Named) -> None:
        """Freeze what `train_only` leaves out. A pattern that matches nothing is an error."""
        if self._config.train_only is not None:
            chosen = matching(self._role, "train_only", self._config.train_only, owned)
            for name, parameter in owned.items():
                parameter.requires_grad_(name in chosen)
        self._exempt_from_decay(owned)

    def build(self, owned: Named) -> Optimizer:
        exempt = self._exempt_from_decay(owned)
        trained = {name: parameter for name, parameter in owned.items() if parameter.requires_grad}
        if not trained:
            raise UserError(f"The {self._role} has no parameter to train.")
        groups: list[dict[str, Any]] = [
            {"params": [p for name, p in trained.items() if name not in exempt]},
            {"params": [p for name, p in trained.items() if name in exempt], "weight_decay": 0.0},
        ]
        self._default = self._factory([group for group in groups if group["params"]])
        return self._default

    def attach(self, optimizer: Optimizer, owned: Named) -> None:
        """Take what `configure_optimizers` returned, before Lightning loads its saved state."""
        if isinstance(optimizer, torch.optim.LBFGS):
            raise UserError("LBFGS evaluates the loss itself, which the engine cannot share out.")
        self.optimizer = optimizer
        if self._config.no_weight_decay and not self._is_default:
            raise UserError(
                f"The {self._role}'s no_weight_decay has no effect on an optimizer from your own "
                "configure_optimizers. Put those parameters in a group of their own there."
            )
        # Pruning renames parameters, so each keeps the name that it has now.
        self._names = {parameter: name for name, parameter in owned.items()}
        self._initially_trained = {p: p.requires_grad for p in owned.values()}
        self._settings = [self._settings_of(group) for group in optimizer.param_groups]
        if self._saved is not None:
            self._restore_groups(owned, self._saved)

    def start(self, has_scheduler: bool) -> None:
        """After a resume, let each setting that the user has changed since replace the saved one.

        The others keep their saved values, which a scheduler or a callback may have set.
        """
        saved, self._saved = self._saved, None
        if saved is None:
            return
        before = saved.get("settings") or [{}] * len(self._settings)
        for group, now, then in zip(
            self.optimizer.param_groups, self._settings, before, strict=False
        ):
            changed = {key: value for key, value in now.items() if then.get(key, ...) != value}
            if "lr" in changed and has_scheduler and "lr" in then:
                log.warning(
                    "The %s's scheduler continues from the checkpoint's learning rate, as in "
                    "Lightning, so the new rate (%s) is not used.",
                    *(self._role, changed.pop("lr")),
                )
            group.update(changed)
            if "lr" in changed and "lr_factor" in group:
                group["base_lr"] = changed["lr"]
                group["lr"] = changed["lr"] * group["lr_factor"]
            if group.get("fused"):
                self._move_step_counts_to_device(group)

    def take_in_unfrozen(self, owned: Named) -> None:
        for name, parameter in owned.items():
            self._names.setdefault(parameter, name)
        if not self._is_default:
            return
        held = set(self.parameters)
        exempt = {owned[name] for name in self._exempt_from_decay(owned)}
        for parameter in owned.values():
            if parameter.requires_grad and parameter not in held:
                self._add_parameter(parameter, exempt)

    @property
    def parameters(self) -> list[nn.Parameter]:
        return [parameter for group in self.optimizer.param_groups for parameter in group["params"]]

    def scale_learning_rate(self, factor: float) -> None:
        """Set each group's rate to `factor` times its base rate.

        If something else has set a group's rate, the schedule continues from that rate.
        """
        groups = self.optimizer.param_groups
        previous = groups[0].get("lr_factor", 1.0)
        if factor == previous:
            return
        for group in groups:
            if "base_lr" not in group or group["lr"] != group["base_lr"] * previous:
                group["base_lr"] = group["lr"] / (previous or 1.0)
            group["lr"], group["lr_factor"] = group["base_lr"] * factor, factor

    def state(self) -> dict[str, Any]:
        if not hasattr(self, "optimizer"):
            return {}
        return {
            "settings": self._settings,
            "groups": [
                [self._names.get(parameter) for parameter in group["params"]]
                for group in self.optimizer.param_groups
            ],
            "toggled": {
                self._names[parameter]: parameter.requires_grad
                for parameter, was_trained in self._initially_trained.items()
                if parameter.requires_grad != was_trained
            },
        }

    def load_state(self, state: Mapping[str, Any]) -> None:
        self._saved = state

    @property
    def _is_default(self) -> bool:
        return self.optimizer is self._default

    def _exempt_from_decay(self, owned: Named) -> set[str]:
        return matching(self._role, "no_weight_decay", self._config.no_weight_decay or (), owned)

    def _settings_of(self, group: Mapping[str, Any]) -> dict[str, Any]:
        # Optimizers from outside torch may keep state among their settings.
        from_torch = type(self.optimizer).__module__.startswith("torch.optim")
        keys = self.optimizer.defaults if from_torch else ["lr"]
        return {key: group[key] for key in keys if not torch.is_tensor(group[key])}

    def _restore_groups(self, owned: Named, saved: Mapping[str, Any]) -> None:
        """Freeze, unfreeze and group the parameters as they were when the checkpoint was saved."""
        for name, requires_grad in saved.get("toggled", {}).items():
            if name in owned:
                owned[name].requires_grad_(requires_grad)
        if not self._is_default:
            return
        groups = self.optimizer.param_groups
        if "groups" not in saved:  # such a checkpoint trained nothing beside the network
            for group in groups:
                names = (self._names.get(parameter, "") for parameter in group["params"])
                group["params"] = [owned[n] for n in names if n.startswith(f"{self._role}.")]
        elif all(name in owned for names in saved["groups"] for name in names):
            saved_groups = [[owned[name] for name in names] for names in saved["groups"]]
            del groups[len(saved_groups) :]
            for group, parameters in zip(groups, saved_groups, strict=False):
                group["params"] = parameters
            for parameters in saved_groups[len(groups) :]:
                self.optimizer.add_param_group({"params": parameters})

    def _add_parameter(self, parameter: nn.Parameter, exempt: set[nn.Parameter]) -> None:
        groups, is_exempt = self.optimizer.param_groups, parameter in exempt
        for group in groups:
            if (group["params"][0] in exempt) == is_exempt:
                group["params"].append(parameter)
                return
        decay = {"weight_decay": 0.0} if is_exempt else {}
        self.optimizer.add_param_group({"params": [parameter], "lr": groups[0]["lr"], **decay})

    def _move_step_counts_to_device(self, group: Mapping[str, Any]) -> None:
        """An optimizer that is not fused keeps them on the CPU."""
        for parameter in group["params"]:
            state = self.optimizer.state.get(parameter, {})
            if "step" in state:
                state["step"] = state["step"].to(parameter.device)
