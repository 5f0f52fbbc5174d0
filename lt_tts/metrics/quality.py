"""Predicted quality: the "content enjoyment" score of Meta's Audiobox Aesthetics, from 1 to 10."""

import json
import re
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from lt_tts.audio.files import Sound
from lt_tts.metrics.pretrained import RATE, cannot_load, quiet_transformers

DEFAULT_MODEL = "facebook/audiobox-aesthetics"
_AXIS, _WINDOW, _SHORTEST, _HOP = "CE", 10 * RATE, RATE // 10, 320
# From the names in WavLM's first code to those in transformers.
_RENAMED = {
    r"^layer_norm": "feature_projection.layer_norm",
    r"^post_extract_proj": "feature_projection.projection",
    r"^mask_emb": "masked_spec_embed",
    r"(conv_layers\.\d)\.0": r"\1.conv",
    r"(conv_layers\.\d)\.2": r"\1.layer_norm",
    r"pos_conv\.0": "pos_conv_embed.conv",
    r"weight_g": "parametrizations.weight.original0",
    r"weight_v": "parametrizations.weight.original1",
    r"self_attn_layer_norm": "layer_norm",
    r"self_attn": "attention",
    r"grep_a": "gru_rel_pos_const",
    r"grep_linear": "gru_rel_pos_linear",
    r"relative_attention_bias": "rel_attn_embed",
    r"fc1": "feed_forward.intermediate_dense",
    r"fc2": "feed_forward.output_dense",
}


class QualityPredictor:
    """Its own package needs torchaudio, so the weights are given to transformers' WavLM."""

    def __init__(self, name: str, device: torch.device) -> None:
        with quiet_transformers("Predicted quality") as transformers, torch.random.fork_rng([]):
            try:
                config, weights = _files(name)
                self._scale = config["target_transform"][_AXIS]
                self._wavlm = transformers.WavLMModel(transformers.WavLMConfig())
                self._wavlm.load_state_dict(_part(weights, "wavlm_model."))
                width, layers = self._wavlm.config.hidden_size, list[nn.Module]()
                for _ in range(config["proj_num_layer"] - 1):
                    layers += [nn.Linear(width, width), nn.LayerNorm(width), nn.GELU()]
                self._head = nn.Sequential(*layers, nn.Linear(width, 1))
                self._head.load_state_dict(_part(weights, f"proj_layer.{_AXIS}."))
            except (OSError, ValueError, KeyError, RuntimeError) as error:
                raise cannot_load(name, error) from error
        self._shares = weights[f"layer_weights.{_AXIS}"].softmax(dim=0).to(device)
        self._wavlm.eval().to(device)
        self._head.to(device)

    @torch.no_grad()
    def __call__(self, sound: Sound) -> float:
        windows = torch.tensor(sound.at(RATE), device=self._shares.device).split(_WINDOW)
        total = sum(self._score(window) * len(window) for window in windows)
        return total / sum(map(len, windows)) * self._scale["std"] + self._scale["mean"]

    def _score(self, samples: Tensor) -> float:
        samples = nn.functional.pad(samples, (0, max(0, _SHORTEST - len(samples))))
        # It was trained on windows padded to ten seconds, and its first layer normalises over time.
        padded = nn.functional.pad(samples, (0, _WINDOW - len(samples)))
        frames = self._wavlm.feature_extractor(padded[None]).mT[:, : -(-len(samples) // _HOP)]
        hidden, _ = self._wavlm.feature_projection(frames)
        states = _layer_outputs(self._wavlm.encoder, hidden)
        mean = self._shares @ torch.cat(states).mean(dim=1)
        return float(self._head(nn.functional.normalize(mean, dim=0)))


def _layer_outputs(encoder: nn.Module, hidden: Tensor) -> list[Tensor]:
    """The input of the first layer, and then each layer's output."""
    layers, states = list(encoder.get_submodule("layers").children()), []
    hooks = [each.register_forward_pre_hook(lambda _, x: states.append(x[0])) for each in layers]
    try:
        last = encoder(hidden)[0]
    finally:
        for hook in hooks:
            hook.remove()
    return [*states, last]


def _files(name: str) -> tuple[dict, dict[str, Tensor]]:
    from huggingface_hub import hf_hub_download

    folder = Path(name).expanduser()
    config, weights = (
        folder / file if folder.is_dir() else Path(hf_hub_download(name, file))
        for file in ("config.json", "model.safetensors")
    )
    return json.loads(config.read_bytes()), safetensors.torch.load_file(weights)


def _part(weights: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    part = {}
    for name in (name for name in weights if name.startswith(prefix)):
        new = name.removeprefix(prefix)
        for pattern, replacement in _RENAMED.items():
            new = re.sub(pattern, replacement, new)
        part[new] = weights[name]
    return part
