from collections import Counter

import torch
from lightning.pytorch import Callback
from torch.utils.data import DataLoader

from tests.engine.test_resume import Ids, Jittered
from tests.engine.toys import build, examples, fit, make_trainer


def test_an_epoch_holds_every_example_in_a_new_order():
    fit(build("tokens"), examples(10), max_epochs=2, callbacks=[ids := Ids()])
    first, second = ids.seen[:12], ids.seen[12:]
    assert len(second) == 12
    assert set(first) == set(second) == {f"u{index}" for index in range(10)}
    assert first != second


def test_a_corpus_smaller_than_a_batch_repeats_with_new_crops():
    class Inputs(Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            assert sorted(Counter(batch["id"]).values()) == [2, 3, 3]
            seen.extend(batch["x"][:, 0].tolist())

    seen = []
    fit(
        build("tokens", dtype=torch.float32),
        Jittered(3),
        batch_size=8,
        max_steps=3,
        callbacks=[Inputs()],
    )
    assert len(set(seen)) == 24


def test_validations_fixed_seed_does_not_fix_an_ordinary_loaders_shuffle():
    class Order(Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            orders.add(tuple(batch["id"]))

    orders, loader = set(), DataLoader(examples(12), batch_size=12, shuffle=True)
    make_trainer(max_epochs=4, callbacks=[Order()]).fit(
        build("tokens"), loader, DataLoader(examples(2))
    )
    assert len(orders) == 4
