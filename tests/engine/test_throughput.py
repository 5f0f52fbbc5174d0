import pytest

from tests.engine.toys import Recorder, Tokens, examples, fit, mlp


class Counting(Tokens):
    def throughput(self, batch):
        amounts = {"tokens": batch["mask"].sum()}
        if self.global_rank == self.trainer.world_size - 1 and self.global_step > 0:
            amounts["late"] = 3.0
        return amounts


def amounts_by_step(batch_size):
    log, module = Recorder(), Counting(mlp(3, 4)).double()
    options = {"logger": log, "log_every_n_steps": 1, "accumulate_grad_batches": 2}
    fit(module, examples(8), batch_size=batch_size, max_steps=3, **options)
    seconds = log.series("time/step_seconds")
    return {
        (name, step): rate * seconds[step]
        for name in ("tokens", "late")
        for step, rate in log.series(f"time/{name}_per_second").items()
    }


def test_it_covers_all_ranks_even_for_a_name_that_one_of_them_brings_later(two_ranks):
    tokens = sum(float(example["mask"].sum()) for example in examples(8))
    expected = {("tokens", step): tokens for step in (1, 2, 3)} | {("late", 2): 6, ("late", 3): 6}
    assert amounts_by_step(4) == pytest.approx(expected)
    assert two_ranks.run(amounts_by_step, 2)[0] == pytest.approx(expected)
