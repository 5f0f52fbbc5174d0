"""The pretrained models that predict the quality of speech and embed its speaker."""

import json
import math
import re

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from lt_tts.audio.files import Sound
from lt_tts.errors import import_extra
from lt_tts.metrics.pretrained import (
    SAMPLE_RATE,
    announce_download,
    find_file,
    load_pretrained,
    make_load_error,
    quiet_transformers,
)

DEFAULT_QUALITY_MODEL = "facebook/audiobox-aesthetics"
DEFAULT_SPEAKER_MODEL = "microsoft/wavlm-base-plus-sv"

# The lengths below are in samples.
_MIN_SPEAKER_LENGTH = SAMPLE_RATE
_MAX_SPEAKER_LENGTH = 30 * SAMPLE_RATE
_MIN_QUALITY_LENGTH = SAMPLE_RATE // 10
_QUALITY_WINDOW_LENGTH = 10 * SAMPLE_RATE
_WAVLM_HOP_LENGTH = 320

# Audiobox Aesthetics predicts four scores. This is the key of "content enjoyment".
_QUALITY_AXIS = "CE"
_QUALITY_PURPOSE = "Predicted quality"

# Patterns that convert parameter names from the original WavLM code to those of transformers.
_WAVLM_RENAMES = {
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


class SpeakerEncoder:
    """Computes speaker embeddings with a WavLM model for speaker verification.

    Args:
        name: The model's Hugging Face Hub id, or its folder.
        device: The device on which the model runs.
    """

    def __init__(self, name: str, device: torch.device) -> None:
        model, self._processor = load_pretrained(
            name, "wavlm", "WavLMForXVector", "AutoFeatureExtractor"
        )
        self._model = model.to(device)
        self._device = device

    def __call__(self, sound: Sound) -> np.ndarray:
        """Return an embedding with norm 1, so that a dot product gives the cosine similarity."""
        samples = sound.at_rate(SAMPLE_RATE)[:_MAX_SPEAKER_LENGTH]
        samples = np.resize(samples, max(len(samples), _MIN_SPEAKER_LENGTH))  # Repeat a short clip.
        inputs = self._processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        embedding = self._model(inputs.input_values.to(self._device)).embeddings[0]
        return nn.functional.normalize(embedding, dim=0).cpu().numpy()


class QualityPredictor:
    """Predicts the "content enjoyment" score of Meta's Audiobox Aesthetics, from 1 to 10.

    The model's own package needs torchaudio, so its weights are loaded into transformers' WavLM.

    Args:
        name: The model's Hugging Face Hub id, or its folder.
        device: The device on which the model runs.
    """

    def __init__(self, name: str, device: torch.device) -> None:
        import_extra("transformers", "metrics", _QUALITY_PURPOSE)  # Without it, download nothing.
        announce_download(name)
        config_path = find_file(name, "config.json")
        weights_path = find_file(name, "model.safetensors")
        with quiet_transformers(_QUALITY_PURPOSE) as transformers, torch.random.fork_rng([]):
            try:
                config = json.loads(config_path.read_bytes())
                weights = safetensors.torch.load_file(weights_path)
                self._target_statistics = config["target_transform"][_QUALITY_AXIS]
                self._wavlm = transformers.WavLMModel(transformers.WavLMConfig())
                self._wavlm.load_state_dict(_extract_weights(weights, "wavlm_model."))
                self._head = _build_head(self._wavlm.config.hidden_size, config["proj_num_layer"])
                head_weights = _extract_weights(weights, f"proj_layer.{_QUALITY_AXIS}.")
                self._head.load_state_dict(head_weights)
            except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
                raise make_load_error(name, error) from error
        self._device = device
        self._layer_weights = weights[f"layer_weights.{_QUALITY_AXIS}"].softmax(dim=0).to(device)
        self._wavlm.eval().to(device)
        self._head.to(device)

    @torch.no_grad()
    def __call__(self, sound: Sound) -> float:
        """Return the mean score of ten-second windows, weighted by their lengths."""
        samples = torch.tensor(sound.at_rate(SAMPLE_RATE), device=self._device)
        windows = samples.split(_QUALITY_WINDOW_LENGTH)
        mean = sum(self._score_window(window) * len(window) for window in windows) / len(samples)
        return mean * self._target_statistics["std"] + self._target_statistics["mean"]

    def _score_window(self, samples: Tensor) -> float:
        """Return the standardized score of one window of shape (samples,)."""
        num_frames = math.ceil(max(len(samples), _MIN_QUALITY_LENGTH) / _WAVLM_HOP_LENGTH)
        # The model was trained on windows padded to ten seconds, and its first layer normalizes
        # over time. The padding is therefore removed only after the convolutional layers.
        padded = nn.functional.pad(samples, (0, _QUALITY_WINDOW_LENGTH - len(samples)))
        frames = self._wavlm.feature_extractor(padded[None]).mT[:, :num_frames]
        hidden, _ = self._wavlm.feature_projection(frames)
        hidden_states = _collect_hidden_states(self._wavlm.encoder, hidden)
        embedding = self._layer_weights @ torch.cat(hidden_states).mean(dim=1)
        return float(self._head(nn.functional.normalize(embedding, dim=0)))


def _build_head(width: int, num_layers: int) -> nn.Sequential:
    """Build the MLP that maps an embedding to a score."""
    layers: list[nn.Module] = []
    for _ in range(num_layers - 1):
        layers.extend([nn.Linear(width, width), nn.LayerNorm(width), nn.GELU()])
    return nn.Sequential(*layers, nn.Linear(width, 1))


def _collect_hidden_states(encoder: nn.Module, hidden: Tensor) -> list[Tensor]:
    """Run `encoder`, and return the input of its first layer followed by each layer's output."""
    layer_inputs: list[Tensor] = []
    hooks = [
        layer.register_forward_pre_hook(lambda _, args: layer_inputs.append(args[0]))
        for layer in encoder.get_submodule("layers").children()
    ]
    try:
        output = encoder(hidden)[0]
    finally:
        for hook in hooks:
            hook.remove()
    return [*layer_inputs, output]


def _extract_weights(weights: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Return the weights whose names start with `prefix`, renamed for transformers."""
    extracted = {}
    for name, tensor in weights.items():
        if name.startswith(prefix):
            new_name = name.removeprefix(prefix)
            for pattern, replacement in _WAVLM_RENAMES.items():
                new_name = re.sub(pattern, replacement, new_name)
            extracted[new_name] = tensor
    return extracted
