"""Transcribing with Whisper."""

import numpy as np
import torch

from lt_tts.audio.files import Sound
from lt_tts.errors import UserError, suggestion
from lt_tts.metrics.pretrained import RATE, load_pretrained, quiet_transformers
from lt_tts.text.alphabet import plain_words

DEFAULT_MODEL = "openai/whisper-base"
WINDOW_SECONDS = 30

_MOST_TOKENS = 440  # of the decoder's 448 places
_MOST_TOKENS_PER_SECOND = 20
_ISO_CODES = {"cmn": "zh", "nb": "no", "english": "en"}  # where espeak-ng's differ


class Whisper:
    def __init__(self, name: str, device: torch.device) -> None:
        self._name, self._device = name, device
        self._model, self._processor = load_pretrained(
            name, "whisper", "WhisperForConditionalGeneration", "WhisperProcessor"
        )
        self._model.to(device)
        tokens = getattr(self._model.generation_config, "lang_to_id", None) or ()
        self._multilingual = getattr(self._model.generation_config, "is_multilingual", bool(tokens))
        self._codes = (
            {tokens[t]: t.strip("<|>") for t in tokens} if self._multilingual else {0: "en"}
        )

    def code_of(self, language: str) -> str:
        code = language.lower().replace("_", "-").partition("-")[0]
        if (code := _ISO_CODES.get(code, code)) not in self._codes.values():
            raise UserError(
                f"{self._name} does not know the language {language}. Choose another --whisper or "
                f"--language. {suggestion(code, self._codes.values())}"
            )
        return code

    def language_of(self, sound: Sound) -> str:
        if not self._multilingual:
            return "en"
        return self._codes[int(self._model.detect_language(self._features(sound))[0])]

    def plain(self, text: str, language: str) -> str:
        """In English, Whisper's own rules also make "21" of "twenty-one"."""
        return self._processor.tokenizer.normalize(text) if language == "en" else plain_words(text)

    def hear(self, sound: Sound, language: str, expected: str) -> str:
        """`expected` only bounds the length, since Whisper may repeat itself without end."""
        most = 2 * len(self._processor.tokenizer(expected).input_ids) + 8
        return self.plain(self.transcribe(sound, language, most), language)

    def transcribe(self, sound: Sound, language: str, most_tokens: int | None = None) -> str:
        """With capitals and punctuation."""
        if not np.isfinite(sound.samples).all() or not sound.samples.any():
            return ""
        most = min(_MOST_TOKENS, most_tokens or round(_MOST_TOKENS_PER_SECOND * sound.seconds) + 8)
        told = {"language": language, "task": "transcribe"} if self._multilingual else {}
        with quiet_transformers("Whisper"):
            tokens = self._model.generate(self._features(sound), max_new_tokens=most, **told)
            text = self._processor.tokenizer.decode(tokens[0], skip_special_tokens=True)
        return " ".join(text.split())

    def _features(self, sound: Sound) -> torch.Tensor:
        prepared = self._processor(sound.at(RATE), sampling_rate=RATE, return_tensors="pt")
        return prepared.input_features.to(self._device)
