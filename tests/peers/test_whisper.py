"""`model=whisper`, compared with plain transformers and peft on a tiny random Whisper."""

import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from lightning.pytorch import Callback

import lt_tts
from lt_tts import UserError
from lt_tts.artifacts.models import find_model
from lt_tts.audio.files import Sound
from lt_tts.data.datamodules import collate
from lt_tts.errors import BadSampleError
from lt_tts.metrics.whisper import Whisper, identify_model
from lt_tts.models.whisper.task import WhisperTask
from lt_tts.terminal import escape_controls, print_text
from tests.cli.commands import command, load_weights, metric
from tests.data.sharding import write_shards
from tests.engine.toys import assert_close, assert_identical, make_trainer
from tests.mock_hub import serve_hub
from tests.preparing.readings import record
from tests.voices import tone_corpus
from tests.whisper import SPECIAL, WINDOW_SECONDS, tiny_whisper, train_whisper, write_whisper

pytestmark = pytest.mark.peers

STATED = "data.text.language=null"
RATE = 16_000
AUDIO = (0.3 * np.sin(np.arange(RATE // 2) ** 1.2 / 20)).astype("float32")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return write_whisper(tmp_path_factory.mktemp("whisper") / "base")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return tone_corpus(tmp_path_factory.mktemp("whisper") / "tones", count=12)


@pytest.fixture(scope="module")
def run(base, corpus):
    """Return a finished run with LoRA. It also has `export`, in every format, beside it."""
    folder = base.with_name("run")
    settings = ["validate_at_start=true", "trainer.val_check_interval=2", "samples.count=1"]
    # At a higher rate, it would learn to repeat one letter, whatever it hears.
    train_whisper(base, corpus, f"run_dir={folder}", "model.optimizer.lr=0.001", *settings)
    command("export", folder, "-o", base.with_name("export"), "--transformers", "--peft")
    return folder


def load_plain(folder):
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    model = WhisperForConditionalGeneration.from_pretrained(folder)
    return model, WhisperProcessor.from_pretrained(folder)


def transcribe_plainly(model, processor, **options):
    features = processor(AUDIO, sampling_rate=RATE, return_tensors="pt").input_features
    tokens = model.generate(input_features=features, max_new_tokens=25, **options)
    return " ".join(processor.decode(tokens[0], skip_special_tokens=True).split())


def rewrite_texts(corpus, header, make_row):
    """Copy the corpus with other transcripts. `make_row` takes the number of a row."""
    folder = shutil.copytree(corpus, Path("rewritten"))
    ids = sorted(path.stem for path in folder.rglob("*.wav"))
    rows = [f"{name}|{make_row(number)}" for number, name in enumerate(ids)]
    (folder / "metadata.csv").write_text("\n".join([header, *rows]) + "\n", "utf-8")
    return folder


class BatchRecorder(Callback):
    def __init__(self):
        self.batches = []

    def on_train_batch_start(self, trainer, module, batch, index):
        self.batches.append(batch)


def test_training_matches_a_plain_peft_loop(base, corpus):
    from peft import LoraConfig, get_peft_model

    constant = ["model.update.schedule.kind=constant", "+model.optimizer.eps=0.1"]
    constant.append("model.update.schedule.length=null")
    folder = rewrite_texts(corpus, "id|text", lambda number: f"Clip {'b' * (number % 4)}a.")
    setup = lt_tts.build(*tiny_whisper(base, folder, *constant))
    targets = ["q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2"]
    config = LoraConfig(r=16, lora_alpha=32, target_modules=targets)
    plain = get_peft_model(load_plain(base)[0], config).train()
    initial = setup.module.network.whisper.state_dict()
    adapters = {name: value.clone() for name, value in initial.items() if "lora_" in name}
    plain.get_base_model().load_state_dict(adapters, strict=False)

    recorder = BatchRecorder()
    setup.module.double()
    trainer = make_trainer(max_steps=3, limit_val_batches=0, callbacks=[recorder], precision=64)
    trainer.fit(setup.module, datamodule=setup.data)

    parameters = [parameter for parameter in plain.double().parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, 0.01, (0.9, 0.98), eps=0.1, weight_decay=0)
    for batch in recorder.batches:
        labels = batch["tokens"].where(batch["is_target"], -100)[:, 1:].contiguous()
        inputs = {"decoder_input_ids": batch["tokens"][:, :-1], "labels": labels}
        optimizer.zero_grad()
        plain(input_features=batch["features"].double(), **inputs).loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
    trained = setup.module.network.whisper.state_dict()
    assert_close(trained, plain.get_base_model().state_dict(), tolerance=1e-7)
    changes = [(trained[name] - value).abs().max() for name, value in adapters.items()]
    assert min(changes) > 0 and max(changes) > 1e-3


def test_example_has_the_tokens_and_features_of_transformers(base, corpus):
    folder = rewrite_texts(
        corpus, "id|language|text", lambda number: ("de-AT|Ja, gut.", "en|Yes, sir.")[number % 2]
    )
    setup = lt_tts.build(*tiny_whisper(base, folder, "data.validation_size=7", STATED))
    assert setup.info.text["language"] is None
    _, processor = load_plain(base)
    dataset = setup.data.validation
    for index in range(len(dataset)):
        example = dataset[index]
        language = "de" if example["text"] == "Ja, gut." else "en"
        processor.tokenizer.set_prefix_tokens(language, "transcribe", predict_timestamps=False)
        assert example["tokens"].tolist() == processor.tokenizer(f" {example['text']}").input_ids
        assert example["is_target"].tolist().index(True) == 4
        audio = dataset.audio[dataset.clips[index]]
        expected = processor(audio, sampling_rate=RATE, return_tensors="pt").input_features[0]
        assert_identical(example["features"], expected)


@pytest.mark.parametrize("text", ["BAD CAB", "bad, cab", "Bad cab"])
def test_loss_ignores_the_formatting_that_a_transcript_lacks(text, base, corpus):
    folder = rewrite_texts(corpus, "id|text", lambda number: text + text[-4:] * (number % 3))
    setup = lt_tts.build(*tiny_whisper(base, folder, "data.validation_size=3"))
    examples = [setup.data.validation[index] for index in range(3)]
    total, count = setup.module.losses(collate(examples))["tokens"]
    total.backward()
    assert all(p.grad.isfinite().all() for p in setup.module.parameters() if p.requires_grad)

    model, processor = load_plain(base)
    get_token = processor.tokenizer.convert_tokens_to_ids
    marks = [] if "," in text else get_token(list('!"#%&*,./:;?@\\'))
    expected = []
    for example in examples:
        tokens = example["tokens"]
        inputs = {"input_features": example["features"][None], "decoder_input_ids": tokens[None]}
        probabilities = model(**inputs).logits[0].detach().double().softmax(-1)
        for row, token in zip(probabilities[3:], tokens[4:].tolist(), strict=False):
            letter = processor.tokenizer.decode([token])
            right = {token}
            if text != "Bad cab" and letter in "abcd":
                right.add(get_token(letter.upper()))
            expected.append(-(row[list(right)].sum() / (1 - row[marks].sum())).log())
    assert count == len(expected)
    assert total.item() == pytest.approx(sum(expected).item(), rel=1e-4)


def test_joined_clips_keep_their_language_and_their_times(base, corpus):
    folder = rewrite_texts(corpus, "id|language|text", lambda n: f"{('de', 'en')[n % 2]}|CLIP {n}")
    shares = ["model.join_share=1", "model.timestamp_share=1"]
    dataset = lt_tts.build(*tiny_whisper(base, folder, *shares, STATED)).data.train
    seconds = {int(clip.utterance.text[5:]): clip.length / RATE for clip in dataset.clips}
    random.seed(0)
    counts = set()
    for index in list(range(len(dataset))) * 3:
        example = dataset[index]
        numbers = [int(word) for word in example["text"].split()[1::2]]
        counts.add(len(numbers))
        assert example["text"] == " ".join(f"clip {number}" for number in numbers)
        assert {("de", "en")[number % 2] for number in numbers} == {example["language"]}

        targets = example["tokens"][example["is_target"]]
        assert dataset.vocabulary.decode(targets.tolist()) == example["text"]
        times = (targets[targets > SPECIAL["notimestamps"]] - SPECIAL["notimestamps"] - 1) * 0.02
        durations = [seconds[number] for number in numbers]
        assert times.diff()[::2].tolist() == pytest.approx(durations, abs=0.021)
        assert times[0] == 0 and abs(times[-1] - example["seconds"]) < 0.011
        assert example["seconds"] <= WINDOW_SECONDS
        assert example["tokens"][2] == SPECIAL["transcribe"] and example["is_target"][3]
    assert max(counts) > 1
    with pytest.raises(BadSampleError, match=r"metadata\.csv:\d+: the transcript of .* Split it"):
        replace(dataset, max_tokens=8)[0]


def test_mixture_of_shards_and_files_has_a_language_for_each(base, corpus):
    shards = write_shards(tone_corpus(Path("more"), count=8, speakers=("other",)), "german")
    settings = [f"data.path=[{corpus},{shards}]", "data.text.language=[en,de]"]
    settings += ["data.validation_size=6", "data.num_workers=1", "trainer.max_steps=2"]
    assert "language is de or en" in train_whisper(base, None, *settings).out
    for name in ("tones", "german"):
        assert list(metric("run", f"val/{name}/wer")) == [2]

    recognizer = lt_tts.load("run")
    detected = Whisper("run", torch.device("cpu")).detect_language(Sound(AUDIO, RATE))
    heard = recognizer.transcribe(AUDIO, RATE, language=detected)
    assert recognizer.transcribe(AUDIO, RATE) == heard


def test_checkpoint_holds_only_the_adapters(run):
    assert all("lora_" in name for name in load_weights(run))
    scores = metric(run, "val/wer")
    assert list(scores) == [0, 2, 4]
    assert scores[find_model(run).step] == min(scores[2], scores[4])
    task = WhisperTask.load_from_checkpoint(find_model(run).path)
    assert_identical(dict(task.state_dict()), load_weights(run.with_name("export")))


def test_resume_is_exact(base, corpus):
    settings = ["model.network.lora.lora_dropout=0.2", "model.update.average_decay=0.5"]
    settings += ["trainer.limit_val_batches=0", "model.network.gradient_checkpointing=true"]
    train_whisper(base, corpus, *settings, "run_dir=whole")
    train_whisper(base, corpus, *settings, "trainer.max_steps=2")
    train_whisper(base, corpus, *settings)
    assert_identical(load_weights("run"), load_weights("whole"))
    assert all("lora_" in name for name in load_weights("run"))


def test_exports_agree_with_plain_transformers_and_peft(run, base):
    from peft import PeftModel

    export = run.with_name("export")
    merged, processor = load_plain(export / "transformers")
    adapted = PeftModel.from_pretrained(load_plain(base)[0], export / "peft")
    options = {"language": "en", "task": "transcribe"}
    expected = transcribe_plainly(adapted, processor, **options)
    assert transcribe_plainly(merged, processor) == expected
    assert len(set(expected)) > 2
    assert expected != transcribe_plainly(*load_plain(base), **options)

    recognizers = [lt_tts.load(model) for model in (run, export)]
    (greedy,) = {recognizer.transcribe(AUDIO, RATE) for recognizer in recognizers}
    assert greedy.startswith(expected[:-3])  # The two searches stop at different lengths.
    (wider,) = {recognizer.transcribe(AUDIO, RATE, beam=2) for recognizer in recognizers}
    assert wider != greedy


def test_export_and_full_run_need_no_base(base, corpus):
    copy = shutil.copytree(base, Path("copy").absolute())
    quick = ["trainer.max_steps=1", "trainer.limit_val_batches=0"]
    train_whisper(copy, corpus, *quick)
    full = ["run_dir=full", "model.network.lora=null", "model.optimizer.lr=null"]
    train_whisper(copy, corpus, *quick, *full)
    assert metric("full", "optim/lr")[1] == pytest.approx(1e-5)
    assert "without LoRA" in command("export", "full", "-o", "out", "--peft", status=2).err
    command("export", "run", "-o", "export")
    assert str(copy) not in Path("export/config.json").read_text()
    expected = {model: lt_tts.load(model).transcribe(AUDIO, RATE) for model in ("run", "full")}

    (copy / "normalizer.json").write_text('{"colour": "color"}')
    with pytest.raises(UserError, match="differ from those of its base"):
        lt_tts.load("run")
    shutil.rmtree(copy)
    with pytest.raises(UserError, match=f"needs its base, {copy}"):
        lt_tts.load("run")
    assert lt_tts.load("export").transcribe(AUDIO, RATE) == expected["run"]
    assert lt_tts.load("full").transcribe(AUDIO, RATE) == expected["full"]


def test_adapters_are_not_exported_for_the_wrong_base(run, corpus):
    other = write_whisper(Path("other").absolute(), seed=1)
    quick = ["trainer.max_steps=1", "trainer.limit_val_batches=0", "model.optimizer.lr=0"]
    train_whisper(other, corpus, f"init_from={run}", *quick)
    heard = lt_tts.load(run).transcribe(AUDIO, RATE)
    assert lt_tts.load("run").transcribe(AUDIO, RATE) == heard
    assert "differs from the base's" in command("export", "run", "-o", "x", "--peft", status=2).err


def test_run_keeps_its_revision_when_the_hub_moves_on(base, corpus, monkeypatch):
    files = {path.name: path.read_bytes() for path in base.iterdir()}
    with serve_hub(monkeypatch, {"me/whisper": files}) as hub:
        train_whisper("me/whisper", corpus, "trainer.max_steps=1", "trainer.limit_val_batches=0")
        hub.commit = "b" * 40
        files["model.safetensors"] = b"other weights"
        train_whisper("me/whisper", corpus, "trainer.max_steps=2", "trainer.limit_val_batches=0")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    command("export", "run", "-o", "export", "--peft")
    config = json.loads(Path("export/peft/adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == ("me/whisper", "a" * 40)


def test_commands_accept_the_result(run, capsys):
    soundfile.write("take.wav", AUDIO, RATE, "FLOAT")
    recognizer = lt_tts.load(run)
    heard = {}
    for code in ("en", "de"):
        print_text(f"take\t{recognizer.transcribe(AUDIO, RATE, language=code)}")
        heard[code] = capsys.readouterr().out  # Control characters are printed as escapes.
    assert heard["en"] != heard["de"]
    checkpoint = find_model(run).path
    assert command("transcribe", checkpoint, "take.wav").out == heard["en"]
    assert command("transcribe", run, "take.wav", "--language", "de").out == heard["de"]
    refusal = command("transcribe", run, "take.wav", "--language", "fr", status=2)
    assert "does not know the language fr" in refusal.err

    scores = json.loads(command("evaluate", run, "--json").out)["models"][0]["scores"]
    for name in ("wer", "cer"):
        assert scores[name] == pytest.approx(metric(run, f"val/{name}")[find_model(run).step])


class OwnTask(lt_tts.Seq2SeqModule):
    def losses(self, batch):
        return {"tokens": self.network(**batch).loss.expand(2)}


def own_examples():
    features = torch.randn(80, 100 * WINDOW_SECONDS)
    return [{"input_features": features, "labels": torch.tensor([70, 71, 72])}] * 2


def test_commands_accept_a_whisper_from_the_users_own_task(base, corpus):
    whisper = {
        "_target_": "transformers.WhisperForConditionalGeneration.from_pretrained",
        "pretrained_model_name_or_path": str(base),
    }
    model = {
        "_target_": f"{__name__}.OwnTask",
        "network": {
            "_target_": "lt_tts.networks.with_lora",
            "network": whisper,
            "target_modules": ["q_proj", "v_proj"],
        },
        "optimizer": {"_target_": "torch.optim.Adam", "lr": 0.03},
    }
    data = {"train": {"_target_": f"{__name__}.own_examples"}, "batch_size": 2}
    for group, content in (("model", model), ("data", data)):
        Path("conf", group).mkdir(parents=True)
        Path("conf", group, "own.yaml").write_text(json.dumps(content))
    settings = ["model=own", "data=own", "run_dir=own", "trainer.max_steps=3", "logger=none"]
    command("train", "--config-dir", "conf", *settings, "trainer.accelerator=cpu")

    soundfile.write("take.wav", AUDIO, RATE, "FLOAT")
    assert "--trust" in command("transcribe", "own", "take.wav", status=2).err
    heard = command("transcribe", "own", "take.wav", "--language", "en", "--trust").out
    plain, processor = load_plain(base)
    tuned = lt_tts.load("own", trust=True)
    expected = transcribe_plainly(tuned, processor, language="en")
    assert expected != transcribe_plainly(plain, processor, language="en")
    assert heard.startswith(f"take\t{escape_controls(expected)}")
    result = command("evaluate", "own", "--data", corpus, "--limit", 2, "--json", "--trust")
    assert json.loads(result.out)["kind"] == "recognizer"


def test_judge_accepts_the_result(run, trained):
    export = run.with_name("export")
    sound = Sound(AUDIO, RATE)
    results = []
    for name in (export / "transformers", run, find_model(run).path, export):
        judge = Whisper(str(name), torch.device("cpu"))
        results.append(
            (
                judge.transcribe(sound, "de", max_tokens=8),
                judge.detect_language(sound),
                judge.score(sound, "en", ["bad cab"]),
                judge.time_tokens(sound, "en", "bad cab"),
            )
        )
    assert all(result == results[0] for result in results)
    with pytest.raises(UserError, match="is not a Whisper"):
        Whisper(str(trained), torch.device("cpu"))


def test_prepare_listens_again_once_the_run_has_changed(base, corpus, monkeypatch):
    monkeypatch.setattr("lt_tts.preparing.pipeline.find_speech", lambda *_: [(0.2, 1.8)])
    recording = record("reading.wav", 0)
    keys = set()
    for steps in (1, 2):
        train_whisper(base, corpus, f"trainer.max_steps={steps}", "trainer.limit_val_batches=0")
        keys.add(identify_model("run"))
    assert len(keys) == 2
    result = command("prepare", recording, "-o", "corpus", "--whisper", "run", status=2)
    assert "Using run/checkpoints/step-00000002.ckpt" in result.out


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.text.language=null", "must be told the language"),
        ("data.text.language=fr", "does not know the language fr"),
        ("data.mel.sample_rate=8000", "Leave out data.mel"),
        ("model.network.base=./gone", "no folder at ./gone"),
        ("model.network.base=.", "does not hold a Whisper"),
        ("model.network.lora.target_modules=[q_proj,fc3]", "'fc3', which matches no layer"),
        ("+model.network.lora.rank=4", "cannot be 'rank'"),
    ],
)
def test_bad_setting_is_explained(override, message, base, corpus):
    assert message in train_whisper(base, corpus, override, status=2).err


def test_files_cannot_choose_code(run):
    config_path = shutil.copytree(run.with_name("export"), Path("export")) / "config.json"
    config = json.loads(config_path.read_text())
    network = config["networks"]["network"]
    network["config"]["attn_implementation"] = "someone/kernel"
    config_path.write_text(json.dumps(config))
    assert lt_tts.load("export")._network.whisper.config._attn_implementation == "sdpa"

    network["lora"]["megatron_core"] = "some_module"
    config_path.write_text(json.dumps(config))
    with pytest.raises(UserError, match="cannot be 'megatron_core'"):
        lt_tts.load("export")
