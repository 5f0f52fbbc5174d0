"""Convert the published weights of Kokoro to the state dict of `Kokoro`."""

import logging
import pickle
import re
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from torch import Tensor

from lt_tts.artifacts.checkpoint import DamagedCheckpoint, refused_class_name, verify_checksums
from lt_tts.artifacts.weights import find_non_finite
from lt_tts.errors import UserError, format_list, import_extra
from lt_tts.models.kokoro import hub
from lt_tts.models.kokoro.network import Kokoro

_SNIFFED_BYTES = 1 << 20
_REDUCED_TYPES = ("FLOAT16", "BFLOAT16", "INT8", "UINT8", "INT4", "UINT4")
_PUBLISHED_EMBEDDING_CRC = 0xEAF55AE1
_PUBLISHED_FILE_BYTES = 325_532_232
_PUBLISHED_FILE_CRC = 0x61FB86D0
_PARTS = ("bert", "bert_encoder", "predictor", "text_encoder", "decoder")
# Kokoro never uses BERT's pooler, and its instance norms keep a scale of 1 and a shift of 0.
_UNUSED = re.compile(r"pooler\.|position_ids$|\.norm\.(weight|bias)$|\.stft\.")
_WEIGHT_NORM_SUFFIXES = (
    (".weight_g", ".weight_v"),
    (".parametrizations.weight.original0", ".parametrizations.weight.original1"),
)

_ALBERT_LAYER = r"bert\.encoder\.albert_layer_groups\.0\.albert_layers\.0\."
# Each rule is applied in turn to a name of the published PyTorch model.
_RENAMING_RULES = (
    (r"^bert\.embeddings\.word_embeddings", "bert.symbols"),
    (r"^bert\.embeddings\.position_embeddings", "bert.positions"),
    (r"^bert\.embeddings\.token_type_embeddings", "bert.segments"),
    (r"^bert\.embeddings\.LayerNorm", "bert.embedding_norm"),
    (r"^bert\.encoder\.embedding_hidden_mapping_in", "bert.input"),
    (_ALBERT_LAYER + r"attention\.dense", "bert.attention_output"),
    (_ALBERT_LAYER + r"attention\.LayerNorm", "bert.attention_norm"),
    (_ALBERT_LAYER + r"attention\.", "bert."),
    (_ALBERT_LAYER + "ffn", "bert.feedforward"),
    (_ALBERT_LAYER + "full_layer_layer_norm", "bert.feedforward_norm"),
    (r"^bert_encoder", "prosody.input"),
    (r"^predictor\.text_encoder\.lstms\.1", "prosody.norms.0"),
    (r"^predictor\.text_encoder\.lstms\.3", "prosody.norms.1"),
    (r"^predictor\.text_encoder\.lstms\.5", "prosody.norms.2"),
    (r"^predictor\.text_encoder\.lstms\.0", "prosody.lstms.0"),
    (r"^predictor\.text_encoder\.lstms\.2", "prosody.lstms.1"),
    (r"^predictor\.text_encoder\.lstms\.4", "prosody.lstms.2"),
    (r"^predictor\.lstm", "prosody.duration_lstm"),
    (r"^predictor\.duration_proj\.linear_layer", "prosody.duration_output"),
    (r"^predictor\.shared", "prosody.contour_lstm"),
    (r"^predictor\.F0_proj", "prosody.pitch.output"),
    (r"^predictor\.N_proj", "prosody.energy.output"),
    (r"^predictor\.F0", "prosody.pitch.blocks"),
    (r"^predictor\.N", "prosody.energy.blocks"),
    (r"^text_encoder\.embedding", "text_encoder.symbols"),
    (r"^text_encoder\.cnn\.(\d)\.0", r"text_encoder.convs.\1"),
    (r"^text_encoder\.cnn\.(\d)\.1\.gamma", r"text_encoder.norms.\1.weight"),
    (r"^text_encoder\.cnn\.(\d)\.1\.beta", r"text_encoder.norms.\1.bias"),
    (r"^decoder\.generator", "generator"),
    (r"^decoder\.F0_conv", "decoder.pitch"),
    (r"^decoder\.N_conv", "decoder.energy"),
    (r"^decoder\.asr_res\.0", "decoder.skip"),
    (r"^decoder\.encode", "decoder.input"),
    (r"^decoder\.decode", "decoder.blocks"),
    (r"m_source\.l_linear", "source.mix"),
    (r"conv_post", "output"),
    (r"\.ups\.(\d)", r".stages.\1.upsample"),
    (r"noise_convs\.(\d)", r"stages.\1.source_input"),
    (r"noise_res\.(\d)", r"stages.\1.source_block"),
    (r"resblocks\.(\d)", lambda match: "stages.{}.blocks.{}".format(*divmod(int(match[1]), 3))),
    (r"adain1\.(\d)", r"dilated.\1.norm"),
    (r"adain2\.(\d)", r"plain.\1.norm"),
    (r"convs1\.(\d)", r"dilated.\1.conv"),
    (r"convs2\.(\d)", r"plain.\1.conv"),
    (r"alpha1\.(\d)", r"dilated.\1.alpha"),
    (r"alpha2\.(\d)", r"plain.\1.alpha"),
    (r"\.conv1x1\.", ".shortcut."),
    (r"\.pool\.", ".upsample."),
    (r"\.fc\.", "."),
)

log = logging.getLogger(__name__)


def rename_weights(published: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Convert weights with the published PyTorch model's names, and with weight norm folded."""
    weights = {}
    for name, tensor in published.items():
        for pattern, replacement in _RENAMING_RULES:
            name = re.sub(pattern, replacement, name)
        weights[name] = tensor.flatten() if name.endswith(".alpha") else tensor
    return weights


def is_weights_file(path: Path) -> bool:
    """Return whether the start of an .onnx or .pth file names Kokoro's layers."""
    if path.suffix.lower() not in (".onnx", ".pth") or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
    return b"albert_layer" in start and b"text_encoder" in start


def read_weights(path: Path) -> dict[str, Tensor]:
    """Return every weight of `Kokoro` except `styles`, from an .onnx or a .pth file.

    Raises:
        UserError: If the file is damaged, or does not hold Kokoro's weights in float32.
    """
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give Kokoro's .onnx or .pth file.")
    if path.suffix.lower() == ".pth":
        weights = rename_weights(_read_pytorch_weights(path))
    else:
        weights = read_onnx_weights(path)
    _check_weights(weights, path)
    return weights


def read_onnx_weights(path: Path) -> dict[str, Tensor]:
    """Return the weights in the published ONNX file by `Kokoro`'s names, without checking them."""
    return rename_weights(dict(_recover_published_weights(path)))


def _damaged_error(path: Path) -> UserError:
    return UserError(
        f"{path} is cut short, damaged, or another kind of file. Delete it, and download or copy "
        "it again; in a git clone, run `git lfs pull`."
    )


def _not_kokoro_error(path: Path) -> UserError:
    return UserError(
        f"{path} does not hold Kokoro's weights as they are published. Give onnx/model.onnx of "
        f"{hub.REPOSITORY}, or kokoro-v1_0.pth. A Piper voice needs no `kokoro:`."
    )


def _reduced_precision_error(path: Path) -> UserError:
    return UserError(
        f"{path} is quantized or in half precision, and lt_tts reads only float32 weights. Give "
        "the full model.onnx or .pth file, of about 326 MB."
    )


def _check_weights(weights: Mapping[str, Tensor], path: Path) -> None:
    with torch.random.fork_rng(devices=[]):
        expected = Kokoro().state_dict()
    del expected["styles"]
    if not expected.keys() & weights.keys():
        raise _not_kokoro_error(path)
    if any(value.dtype != torch.float32 for value in weights.values()):
        raise _reduced_precision_error(path)
    mismatches = [f"{name} is unexpected" for name in weights if name not in expected]
    for name, target in expected.items():
        if name not in weights:
            mismatches.append(f"{name} is missing")
        elif weights[name].shape != target.shape:
            mismatches.append(f"{name} is {list(weights[name].shape)}, not {list(target.shape)}")
    if mismatches:
        raise UserError(
            f"{path} does not fit Kokoro v1.0: {format_list(mismatches, 3)}. Give that version's "
            "model.onnx or kokoro-v1_0.pth."
        )
    non_finite = find_non_finite(weights)
    if non_finite:
        raise UserError(
            f"{path} holds NaN in {format_list(non_finite, 3)}. Download or copy it again."
        )
    # Other versions have the same shapes, but give their ids other meanings.
    embedding = weights["text_encoder.symbols.weight"]
    if zlib.crc32(embedding.numpy().tobytes()) != _PUBLISHED_EMBEDDING_CRC:
        log.warning(
            "%s is not Kokoro v1.0. It is read with that version's phonemes, which suit a model "
            "that was fine-tuned from it, but not v0.19 or v1.1-zh.",
            path,
        )


def _read_pytorch_weights(path: Path) -> dict[str, Tensor]:
    """Read a .pth file, which has a state dict for each part, and fold its weight norm."""
    try:
        verify_checksums(path)
        parts = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path} holds a Python object ({refused_class_name(error) or 'of an unknown class'}), "
            "and loading it could run code. Give a file of plain weights, such as kokoro-v1_0.pth."
        ) from error
    except (DamagedCheckpoint, RuntimeError) as error:
        raise _damaged_error(path) from error

    weights = {}
    for part in _PARTS:
        state_dict = parts.get(part) if isinstance(parts, dict) else None
        if not isinstance(state_dict, dict):
            continue
        for name, value in state_dict.items():
            if isinstance(value, Tensor) and not _UNUSED.search(name):
                weights[f"{part}.{name.removeprefix('module.')}"] = value.detach()
    return _fold_weight_norm(weights)


def _fold_weight_norm(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    for gain_name in list(weights):
        for gain_suffix, direction_suffix in _WEIGHT_NORM_SUFFIXES:
            layer = gain_name.removesuffix(gain_suffix)
            if layer != gain_name and layer + direction_suffix in weights:
                gain = weights.pop(gain_name)
                direction = weights.pop(layer + direction_suffix)
                weights[f"{layer}.weight"] = torch._weight_norm(direction, gain, 0)
    return weights


def _recover_published_weights(path: Path) -> Iterator[tuple[str, Tensor]]:
    """Yield the weights by their PyTorch names. An anonymous weight is named after its node."""
    onnx = import_extra("onnx", "kokoro", "Reading Kokoro's ONNX file")
    from google.protobuf.message import DecodeError

    try:
        graph = onnx.load_model_from_string(_read_and_compare(path)).graph
    except DecodeError as error:
        raise _damaged_error(path) from error
    initializers = {initializer.name: initializer for initializer in graph.initializer}
    if not initializers or any(tensor.data_location for tensor in graph.initializer):
        raise _damaged_error(path)
    if not any(name.startswith("encoder.bert.") for name in initializers):
        raise _not_kokoro_error(path)
    for tensor in graph.initializer:
        if onnx.TensorProto.DataType.Name(tensor.data_type) in _REDUCED_TYPES:
            raise _reduced_precision_error(path)

    def read(name: str) -> Tensor:
        try:
            return torch.tensor(onnx.numpy_helper.to_array(initializers[name]))
        except (KeyError, ValueError, TypeError) as error:
            raise _damaged_error(path) from error

    for name in initializers:
        if name.startswith(("encoder.", "decoder.")) and ".stft." not in name:
            yield name.partition(".")[2], read(name)

    for node in graph.node:
        if len(node.input) < 2 or node.input[1] not in initializers or "/istft/" in node.name:
            continue
        module = _find_module_name(node.name)
        if node.op_type in ("Conv", "ConvTranspose"):
            yield f"{module}.weight", read(node.input[1])
        elif node.op_type == "MatMul":
            yield f"{module}.weight", read(node.input[1]).T.contiguous()
        elif node.op_type == "LSTM":
            yield from _convert_lstm(module, *map(read, node.input[1:4]))


def _read_and_compare(path: Path) -> bytes:
    """Read an ONNX file. The format has no checksum, so compare it with the published one's."""
    content = path.read_bytes()
    if len(content) == _PUBLISHED_FILE_BYTES and zlib.crc32(content) != _PUBLISHED_FILE_CRC:
        raise UserError(
            f"{path} is damaged: it has the size of the published file, but other content. Delete "
            "it, and download it again."
        )
    return content


def _find_module_name(node_name: str) -> str:
    """Convert a node's name, such as /encoder/F0.0/conv1/Conv, to that of its PyTorch module."""
    module = ".".join(node_name.split("/")[2:-1])
    module = re.sub(r"(cnn\.\d|asr_res)\.\1", r"\1", module)
    # The exporter numbers the repeated calls of the shared transformer layer.
    module = re.sub(r"^(bert\..*)", lambda match: re.sub(r"_\d+", "", match[1]), module)
    return re.sub(r"^(?=F0|N[._]|shared)", "predictor.", module)


def _convert_lstm(
    module: str, input_weights: Tensor, hidden_weights: Tensor, biases: Tensor
) -> Iterator[tuple[str, Tensor]]:
    """Split an ONNX LSTM by direction, and reorder its gates from (i, o, f, c) to (i, f, c, o)."""
    for direction, suffix in enumerate(("l0", "l0_reverse")):
        input_bias, hidden_bias = biases[direction].chunk(2)
        tensors = {
            "weight_ih": input_weights[direction],
            "weight_hh": hidden_weights[direction],
            "bias_ih": input_bias,
            "bias_hh": hidden_bias,
        }
        for name, tensor in tensors.items():
            gates = tensor.unflatten(0, (4, -1))
            yield f"{module}.{name}_{suffix}", gates[[0, 2, 3, 1]].flatten(0, 1)
