"""A pretrained Whisper from transformers, with optional low-rank adapters from peft."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from lt_tts.artifacts.pretrained import locate
from lt_tts.artifacts.registry import register_network
from lt_tts.errors import UserError, first_sentence, format_list, import_extra, require_choice
from lt_tts.metrics.pretrained import SAMPLE_RATE, quiet_transformers
from lt_tts.metrics.whisper import FRAME_SECONDS, MAX_CHARACTERS_PER_SECOND
from lt_tts.models.whisper import base as base_files
from lt_tts.models.whisper.exporters import EXPORTERS
from lt_tts.models.whisper.vocabulary import Vocabulary
from lt_tts.networks import EncoderDecoderNetwork, Exporter, with_lora

# Some of the other arguments of `peft.LoraConfig` import modules or change the base's weights.
_LORA_KEYS = ("r", "lora_alpha", "lora_dropout", "target_modules", "use_rslora", "use_dora")


@register_network("whisper")
class WhisperNetwork(EncoderDecoderNetwork):
    """Whisper, whose transformers model is the attribute `whisper`.

    The tokenizer's files are part of the state dict, so they are checked and exported together with
    the weights.

    Args:
        base: The Hub id or the folder of the pretrained model.
        revision: The base's branch, tag or commit on the Hub.
        lora: Arguments of `peft.LoraConfig`. If None, all weights train.
        gradient_checkpointing: Whether to save memory by running each layer again in the backward
            pass.
        config: The sizes of the layers, in place of `base`. A state dict must then be loaded.
    """

    sample_rate = SAMPLE_RATE
    free_settings = ("gradient_checkpointing",)
    exporters: ClassVar[Mapping[str, Exporter]] = EXPORTERS

    def __init__(
        self,
        base: str | None = None,
        revision: str | None = None,
        lora: Mapping[str, Any] | None = None,
        gradient_checkpointing: bool = False,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        import_extra("transformers", "finetune", "Whisper")
        #: The base's Hub id or absolute path, and its commit.
        self.name_or_path = locate(base) if base else None
        self.revision: str | None = None
        self._packed_files = torch.zeros(0, dtype=torch.uint8)
        if self.name_or_path:
            folder, self.revision = base_files.find_base(self.name_or_path, revision)
            self._config = base_files.read_config(folder)
            files = json.dumps(base_files.read_text_files(folder)).encode()
            self.whisper = _load_weights(folder, self._config)
            self.set_extra_state(torch.frombuffer(bytearray(files), dtype=torch.uint8))
        elif config:
            self._config = base_files.select_config(config)
            self.whisper = _build_without_weights(self._config)
        else:
            raise UserError("base must name a pretrained Whisper, such as openai/whisper-small.")

        # These are sinusoids, which Whisper does not train.
        self.whisper.model.encoder.embed_positions.requires_grad_(False)
        self.window_seconds = round(self.whisper.config.max_source_positions * FRAME_SECONDS)
        self._lora = None if lora is None else dict(lora)
        # peft's wrapper is kept in a list, because as a submodule it would rename every weight.
        self._peft_models = []
        if self._lora is not None:
            for key in self._lora:
                require_choice("A key of lora", key, _LORA_KEYS)
            self._peft_models.append(with_lora(self.whisper, **self._lora))
        if gradient_checkpointing:
            self.whisper.gradient_checkpointing_enable({"use_reentrant": False})

    # The tokenizer and the features

    def get_extra_state(self) -> Tensor:
        """Return the tokenizer's files, as the bytes of a JSON object."""
        return self._packed_files

    def set_extra_state(self, state: Tensor) -> None:
        """Take the tokenizer's files from a state dict."""
        state = state.cpu()
        if torch.equal(state, self._packed_files):
            return
        self._packed_files = state.clone()
        vars(self).pop("vocabulary", None)
        with quiet_transformers("Whisper") as transformers:
            settings = base_files.read_generation_config(self._unpack_files())
            self.whisper.generation_config = transformers.GenerationConfig(**settings)

    def _unpack_files(self) -> dict[str, str]:
        return json.loads(self._packed_files.numpy().tobytes())

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The tokenizer, and the special tokens."""
        return Vocabulary(self._unpack_files())

    @cached_property
    def feature_extractor(self) -> Any:
        """The `WhisperFeatureExtractor`, which pads a clip to the window and computes its mels."""
        with quiet_transformers("Whisper") as transformers:
            return transformers.WhisperFeatureExtractor(
                feature_size=self.whisper.config.num_mel_bins, chunk_length=self.window_seconds
            )

    # Training and decoding

    def forward(self, features: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Predict the token after each of `tokens`.

        Args:
            features: Log-mels of whole windows, of shape (batch, bins, frames).
            tokens: The decoder's input, of shape (batch, tokens). It may be padded at the end.

        Returns:
            Logits of shape (batch, tokens, vocabulary), and the result of `encode`.
        """
        # To build this mask itself, transformers would make the host wait for the device.
        length = tokens.shape[1]
        causal_mask = tokens.new_ones(1, 1, length, length, dtype=torch.bool).tril()
        output = self.whisper(
            input_features=features,
            decoder_input_ids=tokens,
            decoder_attention_mask=causal_mask,
            use_cache=False,
        )
        return output.logits, output.encoder_last_hidden_state

    def encode(self, features: Tensor) -> Tensor:
        """Encode log-mels (batch, bins, frames) to (batch, frames / 2, width)."""
        return self.whisper.model.encoder(features).last_hidden_state

    def decode(
        self, encoded: Tensor, codes: Sequence[str], seconds: Sequence[float], beam: int
    ) -> list[str]:
        """Search for the transcript of each encoded window, given its language and its duration."""
        vocabulary = self.vocabulary
        starts = [vocabulary.start_tokens(code) for code in codes]

        def is_too_long(hypotheses: Tensor, *_: object, **__: object) -> Tensor:
            """End a transcript that is longer than anyone could say, which is a repetition."""
            per_window = len(hypotheses) // len(seconds)
            flags = []
            for row, tokens in enumerate(hypotheses.tolist()):
                limit = MAX_CHARACTERS_PER_SECOND * (seconds[row // per_window] + 1)
                flags.append(len(vocabulary.decode(tokens)) > limit)
            return torch.tensor(flags, device=hypotheses.device)

        with quiet_transformers("Whisper") as transformers:
            # Whisper's own `generate` adds a loop over timestamps, which is not needed here.
            sequences = transformers.GenerationMixin.generate(
                self.whisper,
                encoder_outputs=transformers.modeling_outputs.BaseModelOutput(encoded),
                decoder_input_ids=torch.tensor(starts, device=encoded.device),
                max_length=self.whisper.config.max_target_positions,
                num_beams=beam,
                stopping_criteria=transformers.StoppingCriteriaList([is_too_long]),
                use_cache=True,
                synced_gpus=False,
            )
        return [vocabulary.decode(tokens) for tokens in sequences.tolist()]

    @torch.no_grad()
    def transcribe(self, audio: np.ndarray, language: str | None, beam: int) -> tuple[str, str]:
        features = self.feature_extractor(audio, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        encoded = self.encode(features.input_features.to(self.whisper.device))
        code = self.get_language_code(language) if language else self._detect_language(encoded)
        (text,) = self.decode(encoded, [code], [len(audio) / SAMPLE_RATE], beam)
        return text, code

    def _detect_language(self, encoded: Tensor) -> str:
        tokens = self.vocabulary.language_tokens
        if not tokens:
            return "en"
        start = self.whisper.generation_config.decoder_start_token_id
        output = self.whisper(
            encoder_outputs=(encoded,),
            decoder_input_ids=torch.tensor([[start]], device=encoded.device),
            use_cache=False,
        )
        return list(tokens)[int(output.logits[0, 0, list(tokens.values())].argmax())]

    def get_language_code(self, language: str) -> str:
        return self.vocabulary.get_language_code(language)

    def normalize(self, text: str, language: str) -> str:
        return self.vocabulary.normalize(text, language)

    # Other forms of the model

    @classmethod
    def adopt(cls, network: Any) -> "WhisperNetwork | None":
        """Take the weights of transformers' Whisper, which may be inside a `peft.PeftModel`."""
        is_peft_model = hasattr(network, "merge_and_unload")
        whisper = network.get_base_model() if is_peft_model else network
        if type(whisper).__name__ != "WhisperForConditionalGeneration" or not whisper.name_or_path:
            return None
        # The base has the tokenizer, which the user's network lacks.
        adopted = cls(whisper.name_or_path, getattr(whisper.config, "_commit_hash", None))
        if whisper.config.vocab_size != adopted.whisper.config.vocab_size:
            return None
        if is_peft_model:
            whisper = network.merge_and_unload()
        adopted.whisper.load_state_dict(whisper.state_dict())
        return adopted

    @property
    def peft_model(self) -> Any:
        """The `peft.PeftModel` around `whisper`, or None if there are no adapters."""
        return self._peft_models[0] if self._peft_models else None

    def merge_adapters(self) -> None:
        if self.peft_model is not None:
            self._peft_models.pop().merge_and_unload()
            self._lora = None

    def to_transformers(self) -> tuple[Any, Any]:
        """Merge the adapters, and return the plain model and its `WhisperProcessor`."""
        self.merge_adapters()
        with quiet_transformers("Whisper") as transformers:
            tokenizer = self.vocabulary.tokenizer
            return self.whisper, transformers.WhisperProcessor(self.feature_extractor, tokenizer)

    def standalone_arguments(self) -> dict[str, Any]:
        """Return the arguments that build the same layers without the base."""
        return {"config": self._config, "lora": self._lora}


def _load_weights(folder: Path, config: Mapping[str, Any]) -> Any:
    with quiet_transformers("Whisper") as transformers:
        model_class = transformers.WhisperForConditionalGeneration
        try:
            model, report = model_class.from_pretrained(
                folder,
                config=transformers.WhisperConfig(**config),
                generation_config=transformers.GenerationConfig(),
                dtype=torch.float32,
                attn_implementation="sdpa",
                trust_remote_code=False,
                output_loading_info=True,
            )
        except Exception as error:  # Each format of weights has its own errors.
            raise UserError(
                f"Cannot read the weights in {folder} ({first_sentence(error)}). Restore them."
            ) from error
    if report["missing_keys"]:
        missing = format_list(sorted(report["missing_keys"]), 3)
        raise UserError(f"The weights in {folder} lack {missing}. Give a complete Whisper.")
    model.name_or_path = model.config.name_or_path = ""
    return model


def _build_without_weights(config: Mapping[str, Any]) -> Any:
    # Random initialization would take many seconds, and every weight is about to be replaced.
    with quiet_transformers("Whisper") as transformers, torch.device("meta"):
        settings = transformers.WhisperConfig(**config, attn_implementation="sdpa")
        model = transformers.WhisperForConditionalGeneration(settings)
    model.to_empty(device="cpu").tie_weights()
    return model
