"""One network's optimizer: its parameter groups, its learning rate, and its state on resume."""

import logging
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from lt_tts.engine.module_state import NamedParameters
from lt_tts.engine.parameter_groups import GroupKey, assign_groups, match_names
from lt_tts.engine.update_config import OptimizerFactory, UpdateConfig
from lt_tts.errors import UserError

log = logging.getLogger(__name__)


class ManagedOptimizer:
    """Builds a network's default optimizer, or adopts the one from `configure_optimizers`.

    The default optimizer starts with the parameters that require a gradient, and every other
    parameter is added when it is unfrozen. The parameters of a custom optimizer are never changed.

    The `owned` argument of several methods is the result of `EngineModule._owned_parameters`: all
    parameters that the default optimizer may train.

    Args:
        role: The name of the module's attribute that holds the network.
        factory: A function that builds the default optimizer from parameter groups.
        config: The network's settings, for `train_only` and the parameter groups.
    """

    def __init__(self, role: str, factory: OptimizerFactory, config: UpdateConfig) -> None:
        if not callable(factory):
            raise UserError(
                f"The {role}'s optimizer must be a function of the parameters, such as "
                "functools.partial(torch.optim.Adam, lr=1e-4)."
            )
        self._role = role
        self._factory = factory
        self._config = config
        self._default_optimizer: Optimizer | None = None
        self._saved_state: Mapping[str, Any] | None = None

    @property
    def parameters(self) -> list[nn.Parameter]:
        """The parameters in all of the optimizer's groups."""
        return [parameter for group in self.optimizer.param_groups for parameter in group["params"]]

    def apply_train_only(self, owned: NamedParameters) -> None:
        """Freeze all parameters that `train_only` does not match."""
        if self._config.train_only is not None:
            matched = match_names(self._role, "train_only", self._config.train_only, owned)
            for name, parameter in owned.items():
                parameter.requires_grad_(name in matched)
        self._assign_groups(owned)  # This reports an invalid pattern early.

    def build(self, owned: NamedParameters) -> Optimizer:
        """Build the default optimizer, with a group for each learning rate and weight decay."""
        members: dict[GroupKey, list[nn.Parameter]] = {}
        for name, key in self._assign_groups(owned).items():
            if owned[name].requires_grad:
                members.setdefault(key, []).append(owned[name])
        if not members:
            raise UserError(f"The {self._role} has no parameter to train.")

        # The first group's learning rate is the one that is logged.
        keys = sorted(members, key=lambda key: (key.factor != 1, -key.factor, key.has_no_decay))
        groups = [_describe_group(members[key], key) for key in keys]
        self._default_optimizer = self._factory(groups)
        for key, group in zip(keys, self._default_optimizer.param_groups, strict=False):
            if key.factor != 1:
                group["lr"] = group["lr"] * key.factor
        self._first_factor = keys[0].factor
        return self._default_optimizer

    def attach(self, optimizer: Optimizer, owned: NamedParameters) -> None:
        """Adopt the result of `configure_optimizers`, before Lightning loads its saved state."""
        if isinstance(optimizer, torch.optim.LBFGS):
            raise UserError(
                "LBFGS is not supported: it evaluates the loss several times per step, and the "
                "engine computes one gradient for each update. Choose another optimizer."
            )
        self.optimizer = optimizer
        for setting in ("no_weight_decay", "lr_factors", "layer_decay"):
            if getattr(self._config, setting) and not self._is_default:
                raise UserError(
                    f"The {self._role}'s {setting} has no effect on an optimizer from your own "
                    "configure_optimizers. Put those parameters in a group of their own there."
                )
        # Pruning renames parameters, so the names are recorded now and not updated later.
        self._names = {parameter: name for name, parameter in owned.items()}
        self._initial_requires_grad = {p: p.requires_grad for p in owned.values()}
        self._settings = [self._get_settings(group) for group in optimizer.param_groups]
        self._lr_factors = {
            name: key.factor for name, key in self._assign_groups(owned).items() if key.factor != 1
        }
        if self._saved_state is not None:
            self._check_same_factors(self._saved_state)
            self._restore_groups(owned, self._saved_state)

    def apply_changed_settings(self, has_scheduler: bool) -> None:
        """After a resume, apply the settings that the user has changed since the checkpoint.

        All other settings keep their saved values, which a scheduler or a callback may have set.
        """
        saved_state = self._saved_state
        self._saved_state = None
        if saved_state is None:
            return
        saved_settings = saved_state.get("settings") or [{}] * len(self._settings)
        groups = self.optimizer.param_groups
        for group, current, saved in zip(groups, self._settings, saved_settings, strict=False):
            changed = {
                key: value
                for key, value in current.items()
                if key not in saved or saved[key] != value
            }
            if "lr" in changed and has_scheduler and "lr" in saved:
                ignored_lr = changed.pop("lr")
                log.warning(
                    "The %s's scheduler continues from the checkpoint's learning rate, as in "
                    "Lightning, so the new rate (%s) is not used.",
                    self._role,
                    ignored_lr,
                )
            group.update(changed)
            if "lr" in changed and "lr_factor" in group:
                group["base_lr"] = changed["lr"]
                group["lr"] = changed["lr"] * group["lr_factor"]
            if group.get("fused"):
                self._move_step_counts_to_device(group)

    def add_unfrozen_parameters(self, owned: NamedParameters) -> None:
        """Add the parameters that have been unfrozen to the default optimizer."""
        for name, parameter in owned.items():
            self._names.setdefault(parameter, name)
        if not self._is_default:
            return
        in_optimizer = set(self.parameters)
        keys = {owned[name]: key for name, key in self._assign_groups(owned).items()}
        for parameter in owned.values():
            if parameter.requires_grad and parameter not in in_optimizer:
                self._add_parameter(parameter, keys)

    def scale_learning_rate(self, factor: float) -> None:
        """Set each group's learning rate to `factor` times its base learning rate.

        If other code has changed a group's learning rate, the schedule continues from that value.
        """
        groups = self.optimizer.param_groups
        previous_factor = groups[0].get("lr_factor", 1.0)
        if factor == previous_factor:
            return
        for group in groups:
            if "base_lr" not in group or group["lr"] != group["base_lr"] * previous_factor:
                group["base_lr"] = group["lr"] / (previous_factor or 1.0)
            group["lr"] = group["base_lr"] * factor
            group["lr_factor"] = factor

    def state_dict(self) -> dict[str, Any]:
        """Return the state that a resume needs in addition to the optimizer's own.

        It consists of the configured settings and the parameter names of each group, and of the
        parameters that have been frozen or unfrozen during training.
        """
        if not hasattr(self, "optimizer"):
            return {}
        groups = []
        for group in self.optimizer.param_groups:
            groups.append([self._names.get(parameter) for parameter in group["params"]])
        toggled = {
            self._names[parameter]: parameter.requires_grad
            for parameter, initial_value in self._initial_requires_grad.items()
            if parameter.requires_grad != initial_value
        }
        state = {"settings": self._settings, "groups": groups, "toggled": toggled}
        return state | {"lr_factors": self._lr_factors}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Store a saved state. `attach` and `apply_changed_settings` apply it."""
        self._saved_state = state

    @property
    def _is_default(self) -> bool:
        return self.optimizer is self._default_optimizer

    def _assign_groups(self, owned: NamedParameters) -> dict[str, GroupKey]:
        return assign_groups(self._role, self._config, list(owned))

    def _check_same_factors(self, saved_state: Mapping[str, Any]) -> None:
        if saved_state.get("lr_factors", {}) != self._lr_factors:
            raise UserError(
                f"A resumed run cannot change the {self._role}'s lr_factors, layer_decay or "
                "layers, which decide the optimizer's groups. Put them back, or start a new run "
                "with init_from."
            )

    def _get_settings(self, group: Mapping[str, Any]) -> dict[str, Any]:
        """Return a group's hyperparameters, such as its learning rate and betas."""
        # Third-party optimizers may keep state in their groups, which a resume must not reset.
        is_from_torch = type(self.optimizer).__module__.startswith("torch.optim")
        keys = self.optimizer.defaults if is_from_torch else ["lr"]
        return {key: group[key] for key in keys if not torch.is_tensor(group[key])}

    def _restore_groups(self, owned: NamedParameters, saved_state: Mapping[str, Any]) -> None:
        """Freeze, unfreeze and group the parameters as they were when the checkpoint was saved."""
        for name, requires_grad in saved_state.get("toggled", {}).items():
            if name in owned:
                owned[name].requires_grad_(requires_grad)
        if not self._is_default:
            return

        groups = self.optimizer.param_groups
        if "groups" not in saved_state:
            # In a checkpoint without this key, the optimizer holds only the network's parameters.
            for group in groups:
                names = [self._names.get(parameter, "") for parameter in group["params"]]
                prefix = f"{self._role}."
                group["params"] = [owned[name] for name in names if name.startswith(prefix)]
            return

        saved_groups = []
        for names in saved_state["groups"]:
            if not all(name in owned for name in names):
                return  # The checkpoint is from a module with other parameters.
            saved_groups.append([owned[name] for name in names])
        del groups[len(saved_groups) :]
        for group, parameters in zip(groups, saved_groups, strict=False):
            group["params"] = parameters
        keys = self._assign_groups(owned)
        for parameters in saved_groups[len(groups) :]:
            self._add_group(parameters, keys[self._names[parameters[0]]])

    def _add_parameter(
        self, parameter: nn.Parameter, keys: Mapping[nn.Parameter, GroupKey]
    ) -> None:
        """Add a parameter to the group with the right settings, or create that group."""
        for group in self.optimizer.param_groups:
            if keys.get(group["params"][0], GroupKey(1.0, False)) == keys[parameter]:
                group["params"].append(parameter)
                return
        self._add_group([parameter], keys[parameter])

    def _add_group(self, parameters: list[nn.Parameter], key: GroupKey) -> None:
        """Add a group whose learning rate is at the same point of the schedule as the first's."""
        first = self.optimizer.param_groups[0]
        ratio = key.factor / self._first_factor
        group = _describe_group(parameters, key) | {"lr": first["lr"] * ratio}
        if "lr_factor" in first:
            group |= {"base_lr": first["base_lr"] * ratio, "lr_factor": first["lr_factor"]}
        self.optimizer.add_param_group(group)

        # With these, a learning rate that is changed on a resume also reaches this group.
        settings = self._get_settings(group)
        if "lr" in settings:
            settings["lr"] = self._settings[0]["lr"] * ratio
        self._settings.append(settings)

    def _move_step_counts_to_device(self, group: Mapping[str, Any]) -> None:
        """Let a fused optimizer resume from an unfused one, which keeps step counts on the CPU."""
        for parameter in group["params"]:
            state = self.optimizer.state.get(parameter, {})
            if "step" in state:
                state["step"] = state["step"].to(parameter.device)


def _describe_group(parameters: list[nn.Parameter], key: GroupKey) -> dict[str, Any]:
    if key.has_no_decay:
        return {"params": parameters, "weight_decay": 0.0}
    return {"params": parameters}
