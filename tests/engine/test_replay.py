"""Tests that loaders which cannot save their position continue where a run stopped."""

import random

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

from lt_tts.data.streams import StreamsModule
from lt_tts.engine import Checkpoints
from lt_tts.engine.seeding import reseed
from lt_tts.errors import UserError
from tests.engine.test_resume import build_stochastic, find_newest_checkpoint
from tests.engine.toys import IdRecorder, JitteredDataset, assert_identical, make_trainer, weights


class ShuffleBuffer(IterableDataset):
    """A stream that shuffles with the global generator while it is read."""

    def __init__(self, count):
        self.examples = JitteredDataset(count)

    def __iter__(self):
        buffer = []
        for index in range(len(self.examples)):
            buffer.append(self.examples[index])
            if len(buffer) > 4:
                yield buffer.pop(random.randrange(len(buffer)))
        yield from buffer


class RotatingStream(ShuffleBuffer):
    """A stream whose order depends on the epoch that it is told."""

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        count = len(self.examples)
        return (self.examples[(index + self.epoch) % count] for index in range(count))


DATA = {
    "stream": lambda: DataLoader(ShuffleBuffer(14), batch_size=2),
    "worker": lambda: DataLoader(ShuffleBuffer(14), batch_size=2, num_workers=1),
    "shuffled": lambda: DataLoader(JitteredDataset(14), batch_size=2, shuffle=True),
    "module": lambda: StreamsModule(RotatingStream(14), batch_size=2),
}


def train_in_stages(folder, make_data, limits):
    recorder = IdRecorder()
    for limit in limits:
        module = build_stochastic("tokens", None)
        reseed(limit, torch.device("cpu"))  # A new process has another random state.
        callbacks = [recorder, Checkpoints(folder)]
        trainer = make_trainer(max_steps=limit, accumulate_grad_batches=2, callbacks=callbacks)
        trainer.fit(module, make_data(), ckpt_path=find_newest_checkpoint(folder))
        trainer.strategy.barrier()
    return recorder.seen, weights(module)


def check_resume(folder, kind, limits):
    seen, resumed = train_in_stages(folder / "resumed", DATA[kind], limits)
    expected_seen, expected = train_in_stages(folder / "whole", DATA[kind], limits[-1:])
    assert seen == expected_seen
    assert_identical(resumed, expected)
    return seen


@pytest.mark.parametrize("kind", DATA)
def test_resumed_run_equals_an_uninterrupted_one(tmp_path, kind):
    # An epoch has four steps. The run stops within the first, at its end, and within the second.
    seen = check_resume(tmp_path, kind, [1, 3, 4, 6, 9])
    first, second = seen[:14], seen[14:28]
    assert len(set(first)) == len(set(second)) == 14
    assert first != second


def test_distributed_sampler_resumes_in_a_later_epoch_on_two_ranks(two_ranks, tmp_path):
    first, second = two_ranks.run(check_resume, tmp_path, "shuffled", [3, 5])
    assert len(set(first[:7] + second[:7])) == 14


def test_data_that_has_shrunk_starts_a_new_epoch(tmp_path, caplog):
    train_in_stages(tmp_path, DATA["stream"], [3])
    seen, _ = train_in_stages(tmp_path, lambda: DataLoader(ShuffleBuffer(4), batch_size=2), [4])
    assert len(set(seen)) == len(seen) == 4
    assert "ended after 2 batches, but the run had used 6" in caplog.text


def fit_a_stream():
    with pytest.raises(UserError, match="every device could get the same examples"):
        make_trainer(max_steps=1).fit(build_stochastic("tokens", None), DATA["module"]())


def test_stream_is_not_duplicated_on_two_ranks(two_ranks):
    two_ranks.run(fit_a_stream)


class Endless(IterableDataset):
    def __iter__(self):
        return iter(lambda: 1, None)


def test_held_out_streams_are_read_once_and_must_end():
    data = StreamsModule(Endless(), validation=ShuffleBuffer(6))
    assert len({example["id"] for example in data.validation}) == 6
    assert StreamsModule(Endless()).sample_batch(3).tolist() == [1, 1, 1]
    with pytest.raises(UserError, match=r"data\.test is a stream of more than 10,000"):
        StreamsModule(Endless(), test=Endless())
