"""Convert the published weights of Kokoro to the state dict of `Kokoro`."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from torch import Tensor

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


def rename_weights(published: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Convert weights with the published PyTorch model's names, and with weight norm folded."""
    weights = {}
    for name, tensor in published.items():
        for pattern, replacement in _RENAMING_RULES:
            name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
        weights[name] = tensor.flatten() if name.endswith(".alpha") else tensor
    return weights


def read_onnx_weights(path: Path) -> dict[str, Tensor]:
    """Return every weight of `Kokoro` except `styles`, from the published ONNX file."""
    return rename_weights(dict(_recover_published_weights(path)))


def _recover_published_weights(path: Path) -> Iterator[tuple[str, Tensor]]:
    """Yield the weights by their PyTorch names. An anonymous weight is named after its node."""
    import onnx

    graph = onnx.load(path).graph
    initializers = {initializer.name: initializer for initializer in graph.initializer}

    def read(name: str) -> Tensor:
        return torch.tensor(onnx.numpy_helper.to_array(initializers[name]))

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
