"""The benchmark's cases, each of which lists the runners to compare."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from benchmarks.speed.driver import ROOT, Runner


@dataclass(frozen=True)
class Case:
    """A comparison of runners that do the same work.

    Args:
        unit: The unit of work, such as "steps".
        runners: The programs to compare. Ratios are relative to the last one.
        rounds: The default number of timed rounds.
    """

    unit: str
    runners: Sequence[Runner]
    rounds: int


def build_cases(device: str, precision: str, compiled: bool) -> dict[str, Case]:
    """Return every case by name. The arguments apply to lt_tts's training."""
    common_overrides = [
        "data.path=${oc.env:LT_TTS_CASE_INPUTS}/corpus",
        "data.cache_dir=cache",
        "data.validation_size=0",
        "run_dir=run",
        "samples.count=0",
        "checkpoint.every_n_train_steps=null",
        f"trainer.accelerator={device}",
        f"trainer.precision={precision}",
        f"compile={compiled}",
        "+callbacks.rounds._target_=benchmarks.speed.runners.callback.RoundsCallback",
    ]

    def train(name: str, *overrides: str, threads: int | None = None) -> Runner:
        arguments = [str(ROOT / "train.py"), *common_overrides, *overrides]
        return Runner(name, arguments, threads=threads)

    def train_gan(name: str, model: str, *overrides: str) -> Runner:
        return train(name, f"model={model}", "model.discriminator_start_step=0", *overrides)

    def train_melgan(order: str, *overrides: str) -> Runner:
        return train_gan(f"lt_tts, {order}", "melgan", f"model.update_order={order}", *overrides)

    def train_voice(model: str, *overrides: str) -> Runner:
        return train("lt_tts", f"model={model}", "data.batch_size=16", *overrides)

    def train_on_ranks(name: str, count: int) -> Runner:
        return train(name, "model.update_order=simultaneous", f"trainer.devices={count}", threads=1)

    cases = {}
    recipe_melgan = train_melgan("generator_first")
    melgan_runners = [
        recipe_melgan,
        train_melgan("discriminator_first"),
        train_melgan("simultaneous"),
        _run_parallel_wavegan("train", "melgan"),
        _run_coqui("melgan"),
    ]
    cases["melgan"] = Case("steps", melgan_runners, 7)
    for model in ("hifigan", "multiband_melgan"):
        runners = [train_gan("lt_tts", model), _run_parallel_wavegan("train", model)]
        cases[model] = Case("steps", runners, 3)

    # Coqui's blocks and predictors support only these kernel sizes and depths.
    coqui_sizes = "model.network={kernels:[3,3],prosody_layers:2,prosody_kernel:3}"
    runners = [train_voice("fastspeech2", coqui_sizes), _run_coqui("fastspeech2")]
    cases["fastspeech2"] = Case("frames", runners, 3)
    cases["tacotron2"] = Case("frames", [train_voice("tacotron2"), _run_coqui("tacotron2")], 3)
    runners = [train_voice("vits_medium"), _run_script("Piper", "piper_", "16", peer="piper")]
    cases["vits"] = Case("frames", runners, 3)

    logging_every_step = train_melgan("simultaneous", "trainer.log_every_n_steps=1")
    runners = [logging_every_step, _run_script("A bare loop", "bare_loop")]
    cases["engine"] = Case("steps", runners, 21)
    runners = [train_on_ranks("Two ranks", 2), train_on_ranks("One rank", 1)]
    cases["ranks"] = Case("batches", runners, 7)

    for model in ("melgan", "hifigan", "multiband_melgan"):
        peer = _run_parallel_wavegan("vocode", model)
        cases[f"vocode_{model}"] = _build_vocoding_case(model, peer, device)
    peer = _run_script("Vocos", "vocos_", peer="vocos")
    cases["vocode_vocos"] = _build_vocoding_case("vocos", peer, device)

    cases["busy_training"] = _build_busy_case("steps", recipe_melgan)
    vocoding = _run_script("lt_tts", "vocode", "hifigan", "torch")
    cases["busy_vocoding"] = _build_busy_case("audio seconds", vocoding)
    runners = [
        _run_script("lt_tts", "speak", "lt_tts"),
        _run_script("Piper", "speak", "Piper", peer="piper"),
    ]
    cases["speak"] = Case("audio seconds", runners, 3)
    runners = [
        _run_script("lt_tts", "kokoro_", "lt_tts"),
        _run_script("kokoro-onnx", "kokoro_", "kokoro-onnx", peer="kokoro_onnx"),
    ]
    cases["kokoro"] = Case("audio seconds", runners, 3)
    return cases


def _run_script(name: str, module: str, *arguments: str, peer: str | None = None) -> Runner:
    return Runner(name, ["-m", f"benchmarks.speed.runners.{module}", *arguments], peer)


def _run_parallel_wavegan(mode: str, model: str) -> Runner:
    return _run_script("ParallelWaveGAN", "parallel_wavegan_", mode, model, peer="parallel_wavegan")


def _run_coqui(model: str) -> Runner:
    return _run_script("Coqui", "coqui", model, peer="coqui")


def _build_vocoding_case(model: str, peer: Runner, device: str) -> Case:
    runtimes = ["command", "torch", "onnx"] if device == "cpu" else ["torch"]
    runners = [_run_script(f"lt_tts, {runtime}", "vocode", model, runtime) for runtime in runtimes]
    return Case("audio seconds", [*runners, peer], 9)


def _build_busy_case(unit: str, runner: Runner) -> Case:
    """Compare a runner on an idle machine with the same runner beside a busy process."""
    idle = replace(runner, name="Idle")
    busy = replace(runner, name="A core is busy", shares_a_core=True)
    return Case(unit, [idle, busy], 5)
