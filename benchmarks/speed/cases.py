"""Who runs against whom."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from benchmarks.speed.driver import ROOT, Runner


@dataclass(frozen=True)
class Case:
    unit: str
    runners: Sequence[Runner]  # the last is the one that the others' ratios refer to
    rounds: int


def cases(device: str, precision: str, compiled: bool) -> dict[str, Case]:
    def ours(name: str, *overrides: str, threads: int | None = None) -> Runner:
        common = [
            "data.path=${oc.env:LT_TTS_CASE_MATERIAL}/corpus",
            "data.cache_dir=cache",
            "data.validation_size=0",
            "run_dir=run",
            "samples.count=0",
            "checkpoint.every_n_train_steps=null",
            f"trainer.accelerator={device}",
            f"trainer.precision={precision}",
            f"compile={compiled}",
            "+callbacks.paced._target_=benchmarks.speed.runners.paced.Paced",
        ]
        return Runner(name, [str(ROOT / "train.py"), *common, *overrides], threads=threads)

    def adversarial(name: str, model: str, *more: str) -> Runner:
        return ours(name, f"model={model}", "model.discriminator_start_step=0", *more)

    def melgan(order: str, *more: str) -> Runner:
        return adversarial(f"lt_tts, {order}", "melgan", f"model.update_order={order}", *more)

    def script(name: str, module: str, *arguments: str, peer: str | None = None) -> Runner:
        return Runner(name, ["-m", f"benchmarks.speed.runners.{module}", *arguments], peer)

    def wavegan(*arguments: str) -> Runner:
        return script("ParallelWaveGAN", "parallel_wavegan_", *arguments, peer="parallel_wavegan")

    def coqui(model: str) -> Runner:
        return script("Coqui", "coqui", model, peer="coqui")

    def voice(model: str, *more: str) -> Case:
        runner = ours("lt_tts", f"model={model}", "data.batch_size=16", *more)
        return Case("frames", [runner, coqui(model)], 3)

    def vocoding(model: str, peer: Runner) -> Case:
        runtimes = ["command", "torch", "onnx"] if device == "cpu" else ["torch"]
        runners = [script(f"lt_tts, {each}", "vocode", model, each) for each in runtimes]
        return Case("audio seconds", [*runners, peer], 9)

    def ranks(name: str, count: int) -> Runner:
        return ours(name, "model.update_order=simultaneous", f"trainer.devices={count}", threads=1)

    def busy(unit: str, runner: Runner) -> Case:
        sharing = replace(runner, name="A core is busy", shares_a_core=True)
        return Case(unit, [replace(runner, name="Idle"), sharing], 5)

    # The recipe's own order comes first.
    orders = [melgan(order) for order in ("generator_first", "discriminator_first", "simultaneous")]
    # Coqui's blocks and predictors have no other kernels or depths.
    as_coqui = "model.network={kernels:[3,3],prosody_layers:2,prosody_kernel:3}"
    every_step = melgan("simultaneous", "trainer.log_every_n_steps=1")
    speakers = [
        script("lt_tts", "speak", "lt_tts"),
        script("Piper", "speak", "Piper", peer="piper"),
    ]
    return {
        "melgan": Case("steps", [*orders, wavegan("train", "melgan"), coqui("melgan")], 7),
        **{
            model: Case("steps", [adversarial("lt_tts", model), wavegan("train", model)], 3)
            for model in ("hifigan", "multiband_melgan")
        },
        "fastspeech2": voice("fastspeech2", as_coqui),
        "tacotron2": voice("tacotron2"),
        "vits": Case(
            "frames",
            [
                ours("lt_tts", "model=vits_medium", "data.batch_size=16"),
                script("Piper", "piper_", "16", peer="piper"),
            ],
            3,
        ),
        "engine": Case("steps", [every_step, script("A bare loop", "bare_loop")], 21),
        "ranks": Case("batches", [ranks("Two ranks", 2), ranks("One rank", 1)], 7),
        **{
            f"vocode_{model}": vocoding(model, wavegan("vocode", model))
            for model in ("melgan", "hifigan", "multiband_melgan")
        },
        "vocode_vocos": vocoding("vocos", script("Vocos", "vocos_", peer="vocos")),
        "busy_training": busy("steps", orders[0]),
        "busy_vocoding": busy("audio seconds", script("", "vocode", "hifigan", "torch")),
        "speak": Case("audio seconds", speakers, 3),
    }
