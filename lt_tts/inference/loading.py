"""Load a MODEL argument as an object that is ready for inference.

torch is imported only where it is needed, because a voice that has a runtime speaks without it.
"""

import os
import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lt_tts.artifacts.checkpoint import extract_weights
from lt_tts.artifacts.models import read_model
from lt_tts.artifacts.registry import with_defaults
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.artifacts.runtimes import VoiceRuntime, find_runtime
from lt_tts.errors import UserError
from lt_tts.inference.synthesizer import Synthesizer
from lt_tts.inference.voice import Voice
from lt_tts.text.lexicon import read_lexicon

if TYPE_CHECKING:
    import torch

    from lt_tts.inference.vocoder import Vocoder

_USAGE_BY_KIND = {
    "vocoder": "`lt-tts vocode` and `lt-tts speak --vocoder`",
    "codec": "`lt-tts vocode` and `lt_tts.load`",
    "voice": "`lt-tts speak`",
    "recognizer": "`lt-tts transcribe`",
    "classifier": "`lt-tts classify`",
    "network": "`lt_tts.load` and `lt-tts export`. If it is a Whisper, give its run with --trust",
}


def load(
    model: str | Path,
    *,
    vocoder: "str | Path | Vocoder | None" = None,
    device: "str | torch.device" = "cpu",
    trust: bool = False,
    lexicon: str | Path | None = None,
) -> Any:
    """Load a trained model for inference.

    Args:
        model: A checkpoint, a run folder, an exported folder, a Hub id or a published voice. From a
            run folder, the best checkpoint is loaded, or the newest if the model is a GAN.
        vocoder: The vocoder of a voice that predicts mels. The default is Griffin-Lim.
        device: The device to compute on.
        trust: Whether classes from outside lt_tts that the model names may be imported and run.
        lexicon: A file that tells a voice how to pronounce particular words.

    Returns:
        A `Vocoder`, `Voice`, `Codec`, `Recognizer` or `Classifier`. For any other task, its
        network.
    """
    if vocoder is None and lexicon is None:
        return build_model(find_usable_model(model), device, trust)
    if isinstance(vocoder, str | os.PathLike):
        vocoder = load_vocoder(vocoder, device, trust)
    return load_voice(model, vocoder, device, trust, lexicon)


def load_voice(
    model: str | Path,
    vocoder: "Vocoder | None",
    device: "str | torch.device",
    trust: bool,
    lexicon: str | Path | None,
) -> Voice:
    """Load a model that must be a voice. The arguments are those of `load`."""
    entries = {} if lexicon is None else read_lexicon(lexicon)
    voice = build_model(find_usable_model(model, "voice"), device, trust, vocoder)
    voice.add_lexicon(entries)
    return voice


def load_vocoder(model: str | Path, device: "str | torch.device", trust: bool) -> "Vocoder":
    """Load a model that must be a vocoder. The arguments are those of `load`."""
    return build_model(find_usable_model(model, "vocoder"), device, trust)


def find_usable_model(model: str | Path, required_kind: str | None = None) -> ModelFile:
    """Read a model that describes its networks, and check its kind if `required_kind` is set."""
    model_file = read_model(model)
    kind = str(model_file.info.kind)
    if kind not in _USAGE_BY_KIND:
        raise UserError(
            f"{model_file.path} is not from one of lt_tts's own models, so it does not say how to "
            "build its networks. Build your module, and load the file's state_dict into it."
        )
    if required_kind is not None:
        require_kind(model_file, required_kind)
    return model_file


def require_kind(model_file: ModelFile, required_kind: str) -> None:
    """Raise a `UserError` that says what a model is for, unless it is of `required_kind`."""
    kind = str(model_file.info.kind)
    if kind != required_kind:
        raise UserError(
            f"{model_file.path} is a {kind}, and a {required_kind} is needed here. It is for "
            f"{_USAGE_BY_KIND[kind]}."
        )


def build_model(
    model_file: ModelFile,
    device: "str | torch.device",
    trust: bool,
    vocoder: "Vocoder | None" = None,
) -> Any:
    """Build the object that `load` returns from a model that has already been read."""
    info = model_file.info
    runtime = find_runtime(info) if str(device).partition(":")[0] == "cpu" else None
    if runtime:
        return Voice(_start_runtime(runtime, model_file, trust), info, model_file.path, vocoder)
    return _build_torch_model(model_file, device, trust, vocoder)


def _start_runtime(runtime: VoiceRuntime, model_file: ModelFile, trust: bool) -> Synthesizer:
    role = model_file.info.role
    settings = model_file.info.networks[role]
    if model_file.has_arrays:
        arrays = extract_weights(model_file.checkpoint, role, prefer_average=True)
    else:
        # A checkpoint's weights still have to be folded, and torch has already read them.
        weights = load_network(model_file, trust).state_dict()
        arrays = {name: value.numpy() for name, value in weights.items()}
        settings = with_defaults(settings)
    synthesizer_class = pkgutil.resolve_name(runtime.synthesizer)
    try:
        return synthesizer_class(settings, arrays)
    except (LookupError, TypeError, ValueError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise _misfit_error(model_file, reason) from error


def _build_torch_model(
    model_file: ModelFile, device: "str | torch.device", trust: bool, vocoder: "Vocoder | None"
) -> Any:
    from lt_tts.audio import MelTransform
    from lt_tts.inference import Classifier, Codec, Vocoder
    from lt_tts.inference.recognizer import build_recognizer
    from lt_tts.inference.torch_synthesizer import TorchSynthesizer

    info = model_file.info
    network = load_network(model_file, trust)
    device = resolve_device(device)
    if info.kind == "network":
        return network.to(device)
    if info.kind == "voice":
        synthesizer = TorchSynthesizer(network, info.mel_config, device)
        return Voice(synthesizer, info, model_file.path, vocoder)
    if info.kind == "codec":
        return Codec(network, info.mel_config, device, model_file.path)
    if info.kind == "recognizer":
        return build_recognizer(network, info, device, model_file.path)
    mel = MelTransform(info.mel_config, info.mel_statistics)
    if info.kind == "classifier":
        return Classifier(network, info.classes, mel, device, model_file.path)
    return Vocoder(network, mel, device, model_file.path)


def load_network(model_file: ModelFile, trust: bool) -> Any:
    """Build a model's main network with its weights: folded, frozen and in eval mode."""
    from lt_tts.artifacts.base_weights import load_network_weights
    from lt_tts.artifacts.weights import fold_parametrizations

    network, weights = load_network_weights(model_file, trust)
    is_folded = not any("parametrizations." in name for name in weights)
    if is_folded:
        fold_parametrizations(network)
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise _misfit_error(model_file, str(error).splitlines()[1].strip()) from error
    return fold_parametrizations(network).requires_grad_(False)


def _misfit_error(model_file: ModelFile, reason: str) -> UserError:
    return UserError(
        f"The weights in {model_file.path} do not fit the {model_file.info.role} that it describes "
        f"({reason[:200]}). If its settings or that class were edited, restore them."
    )


def resolve_device(device: "str | torch.device") -> "torch.device":
    """Return `device` with its index, after checking that it can be used."""
    import torch

    try:
        return torch.zeros(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        reason = str(error).splitlines()[0]
        raise UserError(f"Cannot use the device {device} ({reason}). Try cpu.") from error
