"""Predicted quality and speaker similarity of synthesized speech, from pretrained models."""

import json
import logging
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from lt_tts.audio.files import Sound
from lt_tts.errors import UserError, require_choice
from lt_tts.metrics.pretrained import (
    SAMPLE_RATE,
    load_pretrained,
    make_load_error,
    quiet_transformers,
)

log = logging.getLogger(__name__)

T = TypeVar("T")

#: The names of the metrics for voices: word error rate, predicted quality and speaker similarity.
VOICE_METRICS = ("wer", "quality", "likeness")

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


def check_voice_metrics(setting: str, names: object) -> None:
    """Check that `names`, the value of the config key or flag `setting`, lists known metrics."""
    if not isinstance(names, list | tuple):
        raise UserError(f"{setting} must be a list, such as [{','.join(VOICE_METRICS)}].")
    for name in names:
        require_choice(f"An entry of {setting}", name, VOICE_METRICS)


def load_metric_model(metric: str, required: bool, load: Callable[..., T], *args: Any) -> T | None:
    """Return `load(*args)`. If that fails and `metric` is not required, warn and return None."""
    try:
        return load(*args)
    except UserError as error:
        if required:
            raise
        log.warning("There will be no %s score. %s", metric, error)
        return None


class VoiceMetrics:
    """Computes the `quality` and `likeness` metrics of an utterance.

    Args:
        names: The metrics to compute. If None, both are computed, but a metric whose default model
            cannot be loaded is omitted with a warning.
        device: The device on which the models run.
        quality_model: The Hub id or the folder of the quality model, instead of the default.
        speaker_model: The Hub id or the folder of the speaker model, instead of the default.
    """

    def __init__(
        self,
        names: Sequence[str] | None,
        device: torch.device,
        quality_model: str | None = None,
        speaker_model: str | None = None,
    ) -> None:
        #: The loaded models, by the name of their metric.
        self.models: dict[str, Any] = {}
        for name, model_class, source, default_source in (
            ("quality", QualityPredictor, quality_model, DEFAULT_QUALITY_MODEL),
            ("likeness", SpeakerEncoder, speaker_model, DEFAULT_SPEAKER_MODEL),
        ):
            if names is not None and name not in names:
                continue
            required = names is not None or source is not None
            model = load_metric_model(name, required, model_class, source or default_source, device)
            if model is not None:
                self.models[name] = model

    def __call__(self, sound: Sound, reference: Sound | None) -> dict[str, float]:
        """Return the metrics of `sound` by name. They are NaN if the audio is not finite.

        Args:
            sound: The utterance.
            reference: A recording of the speaker that has another text. If None, `likeness` is
                omitted.
        """
        is_finite = np.isfinite(sound.samples).all()
        scores = {}
        if "quality" in self.models:
            scores["quality"] = self.models["quality"](sound) if is_finite else np.nan
        if "likeness" in self.models and reference:
            embed = self.models["likeness"]
            scores["likeness"] = float(embed(sound) @ embed(reference)) if is_finite else np.nan
        return scores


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
        with quiet_transformers("Predicted quality") as transformers, torch.random.fork_rng([]):
            try:
                config, weights = _load_model_files(name)
                self._target_statistics = config["target_transform"][_QUALITY_AXIS]
                self._wavlm = transformers.WavLMModel(transformers.WavLMConfig())
                self._wavlm.load_state_dict(_extract_weights(weights, "wavlm_model."))
                self._head = _build_head(self._wavlm.config.hidden_size, config["proj_num_layer"])
                head_weights = _extract_weights(weights, f"proj_layer.{_QUALITY_AXIS}.")
                self._head.load_state_dict(head_weights)
            except (OSError, ValueError, KeyError, RuntimeError) as error:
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


def _load_model_files(name: str) -> tuple[dict, dict[str, Tensor]]:
    """Return the config and the weights of a model in a folder or on the Hub."""
    from huggingface_hub import hf_hub_download

    folder = Path(name).expanduser()

    def find_file(filename: str) -> Path:
        return folder / filename if folder.is_dir() else Path(hf_hub_download(name, filename))

    config = json.loads(find_file("config.json").read_bytes())
    return config, safetensors.torch.load_file(find_file("model.safetensors"))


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
