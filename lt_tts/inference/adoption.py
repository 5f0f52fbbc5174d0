"""Using a pretrained recognizer that a user's own task has fine-tuned as a plain network."""

from dataclasses import replace

from lt_tts.artifacts.checkpoint import BASES, HEADER
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.registry import registered_networks
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.inference.loading import load_network
from lt_tts.networks import EncoderDecoderNetwork


def adopt_recognizer(model_file: ModelFile, trust: bool) -> ModelFile:
    """Describe a plain network as a recognizer if a model family knows it, or else return it.

    Only a trusted model can be adopted, because its network has to be built to be recognized.
    """
    if model_file.info.kind != "network" or not trust:
        return model_file
    plain_network = load_network(model_file, trust)
    for name, network_class in registered_networks().items():
        if not issubclass(network_class, EncoderDecoderNetwork):
            continue
        network = network_class.adopt(plain_network)
        if network is None:
            continue
        description = {"name": name, **network.standalone_arguments()}
        info = ModelInfo(kind="recognizer", networks={"network": description})
        checkpoint = {
            "global_step": model_file.step,
            "state_dict": network.state_dict(prefix="network."),
            HEADER: model_file.header | info.to_header() | {BASES: {}},
        }
        return replace(model_file, checkpoint=checkpoint)
    return model_file
