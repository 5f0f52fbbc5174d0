"""Speech recognition with Whisper, for word error rates and for preparing corpora."""

import numpy as np
import torch

from lt_tts.audio.files import Sound
from lt_tts.errors import UserError, suggest_choice
from lt_tts.metrics.pretrained import SAMPLE_RATE, load_pretrained, quiet_transformers
from lt_tts.text.alphabet import plain_words

DEFAULT_MODEL = "openai/whisper-base"
#: Whisper ignores any audio beyond this duration.
WINDOW_SECONDS = 30

_MAX_TOKENS = 440  # The decoder has 448 positions, and the prompt takes some of them.
_MAX_TOKENS_PER_SECOND = 20
# These language names of espeak-ng differ from Whisper's codes.
_WHISPER_CODES = {"cmn": "zh", "nb": "no", "english": "en"}


class Whisper:
    """A pretrained Whisper model that transcribes clips of up to 30 seconds.

    Args:
        name: The model's Hugging Face Hub id, or its folder.
        device: The device on which the model runs.
    """

    def __init__(self, name: str, device: torch.device) -> None:
        self._name = name
        self._device = device
        self._model, self._processor = load_pretrained(
            name, "whisper", "WhisperForConditionalGeneration", "WhisperProcessor"
        )
        self._model.to(device)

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
        code = language.lower().replace("_", "-").partition("-")[0]
        code = _WHISPER_CODES.get(code, code)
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
        token_id = self._model.detect_language(self._compute_features(sound))[0]
        return self._codes_by_id[int(token_id)]

    def normalize(self, text: str, language: str) -> str:
        """Normalize `text` for a word error rate, by removing case and punctuation.

        English uses Whisper's own normalizer, which also turns "twenty-one" into "21".
        """
        if language == "en":
            return self._processor.tokenizer.normalize(text)
        return plain_words(text)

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
                of the clip.
        """
        if not np.isfinite(sound.samples).all() or not sound.samples.any():
            return ""
        if not max_tokens:
            max_tokens = round(_MAX_TOKENS_PER_SECOND * sound.seconds) + 8
        options = {"language": language, "task": "transcribe"} if self._is_multilingual else {}
        with quiet_transformers("Whisper"):
            tokens = self._model.generate(
                self._compute_features(sound),
                max_new_tokens=min(_MAX_TOKENS, max_tokens),
                **options,
            )
            text = self._processor.tokenizer.decode(tokens[0], skip_special_tokens=True)
        return " ".join(text.split())

    def _compute_features(self, sound: Sound) -> torch.Tensor:
        samples = sound.at_rate(SAMPLE_RATE)
        inputs = self._processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return inputs.input_features.to(self._device)
