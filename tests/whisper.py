"""A tiny Whisper with random weights, in a folder that transformers itself has written."""

import torch

from tests.cli.commands import command, merge_overrides

WINDOW_SECONDS = 4
# transformers finds the token of a language by its place in the list of all of them.
LANGUAGES = ("en", "zh", "de")
SPECIAL_NAMES = (
    "endoftext",
    "startoftranscript",
    *LANGUAGES,
    "translate",
    "transcribe",
    "startofprev",
    "nospeech",
    "notimestamps",
)
#: The special tokens follow the 256 bytes, and the timestamps follow them.
SPECIAL = {name: 256 + index for index, name in enumerate(SPECIAL_NAMES)}


def write_whisper(folder, seed=0, seconds=WINDOW_SECONDS):
    """Write a multilingual Whisper whose tokens are bytes, and return `folder`."""
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    vocabulary = {symbol: index for index, symbol in enumerate(sorted(ByteLevel.alphabet()))}
    vocabulary |= {f"<|{name}|>": token for name, token in SPECIAL.items()}
    tokenizer = transformers.WhisperTokenizer(vocab=vocabulary, merges=[])
    tokenizer.add_tokens([f"<|{name}|>" for name in SPECIAL], special_tokens=True)
    tokenizer.save_pretrained(folder)
    transformers.WhisperFeatureExtractor(chunk_length=seconds).save_pretrained(folder)

    positions = 50 * seconds
    vocab_size = len(vocabulary) + positions + 1
    tokens = {
        "decoder_start_token_id": SPECIAL["startoftranscript"],
        **dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), SPECIAL["endoftext"]),
        "begin_suppress_tokens": [SPECIAL["endoftext"]],
        # A trained Whisper would not write these by itself.
        "suppress_tokens": list(range(SPECIAL["startoftranscript"], vocab_size)),
    }
    sizes = {}
    for part in ("encoder", "decoder"):
        sizes |= {f"{part}_layers": 2, f"{part}_attention_heads": 2, f"{part}_ffn_dim": 32}
    config = transformers.WhisperConfig(
        d_model=16,
        vocab_size=vocab_size,
        max_source_positions=positions,
        init_std=0.7,  # With smaller weights, the transcript would not depend on the audio.
        **sizes,
        **tokens,
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        model = transformers.WhisperForConditionalGeneration(config)
    model.generation_config = transformers.GenerationConfig(
        is_multilingual=True,
        lang_to_id={f"<|{code}|>": SPECIAL[code] for code in LANGUAGES},
        task_to_id={task: SPECIAL[task] for task in ("transcribe", "translate")},
        no_timestamps_token_id=SPECIAL["notimestamps"],
        max_length=448,
        **tokens,
    )
    model.save_pretrained(folder)
    return folder


def tiny_whisper(base, corpus, *overrides):
    """Return the arguments that fine-tune the Whisper in `base` for four steps."""
    defaults = [
        "model=whisper",
        f"model.network.base={base}",
        "model.optimizer.lr=0.01",
        "model.update.schedule.warmup_steps=0",
        "model.update.schedule.length=8",
        f"data.path={corpus}",
        "data.text.language=en",
        "data.batch_size=2",
        "data.validation_size=2",
        "validate_at_start=false",
        "trainer.accelerator=cpu",
        "trainer.max_steps=4",
        "trainer.num_sanity_val_steps=0",
        "samples.count=0",
        "logger=none",
        "run_dir=run",
    ]
    return merge_overrides(defaults, overrides)


def train_whisper(base, corpus, *overrides, status=0):
    """Fine-tune the Whisper in `base` in this process."""
    return command("train", *tiny_whisper(base, corpus, *overrides), status=status)
