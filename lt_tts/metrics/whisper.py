"""Speech recognition with Whisper, for word error rates and for preparing corpora."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lt_tts.artifacts.base_weights import load_network_weights
from lt_tts.artifacts.checkpoint import weights_digest
from lt_tts.artifacts.export import read_config
from lt_tts.artifacts.models import find_model
from lt_tts.artifacts.registry import registered_networks
from lt_tts.artifacts.run_folder import RunFolder
from lt_tts.audio.files import Sound
from lt_tts.errors import UserError, suggest_choice
from lt_tts.metrics.pretrained import SAMPLE_RATE, load_pretrained, quiet_transformers
from lt_tts.text.alphabet import plain_words

DEFAULT_MODEL = "openai/whisper-base"
#: Whisper ignores any audio beyond this duration.
WINDOW_SECONDS = 30
#: A transcript ends with this mark if Whisper reached its limit of length before it finished.
UNFINISHED_MARK = "[\u2026]"

FRAME_SECONDS = 0.02  # The duration of one frame of the encoder's output.
_MAX_TOKENS = 440  # The decoder has 448 positions, and the prompt takes some of them.
# This limit ends an endless repetition. It counts characters, because a token is about four of them
# in English, and less than half of one in Georgian.
MAX_CHARACTERS_PER_SECOND = 40
# These language names of espeak-ng differ from Whisper's codes.
_WHISPER_CODES = {"cmn": "zh", "nb": "no", "jv": "jw", "english": "en"}

log = logging.getLogger(__name__)


class Whisper:
    """A pretrained Whisper model that transcribes clips of up to 30 seconds.

    Args:
        name: The model's Hugging Face Hub id or its folder, or a run, a checkpoint or an export of
            `model=whisper`.
        device: The device on which the model runs.
    """

    def __init__(self, name: str, device: torch.device) -> None:
        self._name = name
        self._device = device
        if is_fine_tuned(name):
            self._model, self._processor = _load_fine_tuned(name)
        else:
            self._model, self._processor = load_pretrained(
                name, "whisper", "WhisperForConditionalGeneration", "WhisperProcessor"
            )
        self._model.to(device)
        self._last_encoding: tuple[Sound, Any] | None = None

        config = self._model.generation_config
        language_ids = getattr(config, "lang_to_id", None) or {}  # Its keys are like "<|en|>".
        self._is_multilingual = getattr(config, "is_multilingual", bool(language_ids))
        self._codes_by_id = {0: "en"}
        if self._is_multilingual:
            self._codes_by_id = {
                token_id: token.strip("<|>") for token, token_id in language_ids.items()
            }

    def get_language_code(self, language: str) -> str:
        """Convert a language name such as "en-us" to Whisper's code, if the model supports it."""
        code = to_whisper_code(language)
        if code not in self._codes_by_id.values():
            raise UserError(
                f"{self._name} does not know the language {language}. Choose another --whisper or "
                f"--language. {suggest_choice(code, self._codes_by_id.values())}"
            )
        return code

    def detect_language(self, sound: Sound) -> str:
        """Detect the language of `sound`, and return its code."""
        if not self._is_multilingual:
            return "en"
        token_id = self._model.detect_language(encoder_outputs=self._encode(sound))[0]
        return self._codes_by_id[int(token_id)]

    def normalize(self, text: str, language: str) -> str:
        """Normalize `text` as `normalize_transcript` does."""
        return normalize_transcript(self._processor.tokenizer, text, language)

    def transcribe_normalized(self, sound: Sound, language: str, expected: str) -> str:
        """Return the normalized transcript of `sound`.

        The `expected` text only limits the length, because Whisper can repeat itself endlessly.
        """
        max_tokens = 2 * len(self._processor.tokenizer(expected).input_ids) + 8
        return self.normalize(self.transcribe(sound, language, max_tokens), language)

    def transcribe(self, sound: Sound, language: str, max_tokens: int | None = None) -> str:
        """Return the transcript of `sound`, with case and punctuation.

        Args:
            sound: The clip. If it is silent or not finite, the transcript is empty.
            language: Whisper's code for the language.
            max_tokens: The maximum length of the transcript. By default, it depends on the duration
                of the clip. A transcript that is cut short ends with `UNFINISHED_MARK`.
        """
        if not np.isfinite(sound.samples).all() or not sound.samples.any():
            return ""
        max_characters = math.inf if max_tokens else MAX_CHARACTERS_PER_SECOND * (sound.seconds + 1)
        max_tokens = min(_MAX_TOKENS, max_tokens or _MAX_TOKENS)

        def is_too_long(batch: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
            text = self._processor.tokenizer.decode(batch[0], skip_special_tokens=True)
            return torch.tensor([len(text) > max_characters], device=batch.device)

        options = {"language": language, "task": "transcribe"} if self._is_multilingual else {}
        with quiet_transformers("Whisper") as transformers:
            [tokens] = self._model.generate(
                encoder_outputs=self._encode(sound),
                max_new_tokens=max_tokens,
                stopping_criteria=transformers.StoppingCriteriaList([is_too_long]),
                **options,
            )
            text = self._processor.tokenizer.decode(tokens, skip_special_tokens=True)
        if len(tokens) >= max_tokens or len(text) > max_characters:
            text += f" {UNFINISHED_MARK}"
        return " ".join(text.split())

    def score(
        self, sound: Sound, language: str, texts: Sequence[str], context: str = ""
    ) -> list[float]:
        """Return the log probability of each text as the transcript of `sound`.

        Args:
            sound: The clip.
            language: Whisper's code for the language.
            texts: The transcripts to compare.
            context: A text that Whisper reads first, and whose names and spellings it then expects.
        """
        tokenizer = self._processor.tokenizer
        prefix = self._start_tokens(language)
        targets = [[*self._tokenize(text), tokenizer.eos_token_id] for text in texts]
        room = _MAX_TOKENS - max(map(len, targets))
        if context and room > 0:
            marker = tokenizer.convert_tokens_to_ids("<|startofprev|>")
            prefix = [marker, *self._tokenize(context)[:room], *prefix]
        scores = []
        for target in targets:
            logits = self._decode(sound, prefix + target[:-1]).logits[0, len(prefix) - 1 :]
            scores.append(float(logits.log_softmax(-1)[range(len(target)), target].sum()))
        return scores

    def time_tokens(self, sound: Sound, language: str, text: str) -> list[tuple[str, float]]:
        """Return each token of a transcript of `sound`, and the time at which it is spoken.

        The times are in seconds, and are the peaks of the decoder's attention to the audio.
        """
        prefix = self._start_tokens(language)
        tokens = self._tokenize(text)
        # The faster implementations of attention do not return its weights.
        implementation = self._model.config._attn_implementation
        self._model.set_attn_implementation("eager")
        try:
            layers = self._decode(sound, prefix + tokens, output_attentions=True).cross_attentions
        finally:
            self._model.set_attn_implementation(implementation)

        heads = getattr(self._model.generation_config, "alignment_heads", None)
        if heads:
            weights = torch.stack([layers[layer][0, head] for layer, head in heads])
        else:
            # Some fine-tuned models do not name the heads that follow the audio.
            weights = torch.cat(layers[len(layers) // 2 :]).flatten(0, 1)
        weights = weights[:, len(prefix) - 1 : -1, : math.ceil(sound.seconds / FRAME_SECONDS)]
        weights = torch.nn.functional.normalize(weights, p=1, dim=-1).mean(0)
        smoothed = torch.nn.functional.avg_pool1d(weights, 5, stride=1, padding=2)
        names = self._processor.tokenizer.convert_ids_to_tokens(tokens)
        return [
            (self._processor.tokenizer.convert_tokens_to_string([name]), frame * FRAME_SECONDS)
            for name, frame in zip(names, _find_peaks(smoothed.cpu().numpy()), strict=True)
        ]

    def _start_tokens(self, language: str) -> list[int]:
        names = ["startoftranscript", "notimestamps"]
        if self._is_multilingual:
            names[1:1] = [language, "transcribe"]
        return self._processor.tokenizer.convert_tokens_to_ids([f"<|{name}|>" for name in names])

    def _tokenize(self, text: str) -> list[int]:
        tokens = self._processor.tokenizer(f" {text}", add_special_tokens=False).input_ids
        return tokens[:_MAX_TOKENS]

    def _decode(self, sound: Sound, tokens: Sequence[int], **options: bool) -> Any:
        """Run the decoder on given tokens, rather than letting it choose them."""
        return self._model(
            encoder_outputs=self._encode(sound),
            decoder_input_ids=torch.tensor([tokens], device=self._device),
            use_cache=False,
            **options,
        )

    def _encode(self, sound: Sound) -> Any:
        """Run the encoder. It is the slow part, so its output for the latest sound is reused."""
        last = self._last_encoding
        if last is None or last[0] is not sound:
            samples = sound.at_rate(SAMPLE_RATE)
            inputs = self._processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
            last = sound, self._model.get_encoder()(inputs.input_features.to(self._device))
            self._last_encoding = last
        return last[1]


def to_whisper_code(language: str) -> str:
    """Convert a language name such as "en-us" to the form of Whisper's codes."""
    code = language.lower().replace("_", "-").partition("-")[0]
    return _WHISPER_CODES.get(code, code)


def normalize_transcript(tokenizer: Any, text: str, language: str) -> str:
    """Normalize `text` for a word error rate, by removing case and punctuation.

    English uses the normalizer of Whisper's `tokenizer`, which also turns "twenty-one" into "21".
    """
    return tokenizer.normalize(text) if language == "en" else plain_words(text)


def is_fine_tuned(name: str) -> bool:
    """Return whether `name` is a model in lt_tts's formats, rather than in that of transformers."""
    path = Path(name).expanduser()
    is_run = RunFolder(path).record.is_file() or any(path.glob("step-*.ckpt"))
    return is_run or path.is_file() or bool(read_config(path)) or name.startswith("hf://")


def identify_model(name: str) -> str:
    """Return a key for stored results. A run's changes when its recommended checkpoint does."""
    if not is_fine_tuned(name):
        return name
    model_file = find_model(name)
    return weights_digest(model_file.checkpoint, model_file.info.role)


def _load_fine_tuned(name: str) -> tuple[Any, Any]:
    model_file = find_model(name)
    info = model_file.info
    network_class = registered_networks().get(info.networks.get(info.role, {}).get("name"))
    if not hasattr(network_class, "to_transformers"):
        raise UserError(f"{name} is not a Whisper. Give one that model=whisper has trained.")
    log.info("Using %s", model_file.path)
    network, weights = load_network_weights(model_file, trust=False)
    network.load_state_dict(weights)
    return network.eval().requires_grad_(False).to_transformers()


def _find_peaks(weights: np.ndarray) -> list[int]:
    """Choose a frame for each row of (tokens, frames), in order, with the highest total weight."""
    totals = weights.copy()
    for row in range(1, len(totals)):
        totals[row] += np.maximum.accumulate(totals[row - 1])
    peaks = [totals.shape[1] - 1]
    for row_totals in totals[::-1]:
        peaks.append(int(row_totals[: peaks[-1] + 1].argmax()))
    return peaks[:0:-1]
