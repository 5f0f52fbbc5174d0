import pytest
import torch

from lt_tts.data.batching.utterances import collate
from tests.cli.test_configs import composed, planned
from tests.voices import NETWORKS, tiny_voice


@pytest.fixture(params=NETWORKS)
def task_and_examples(request, tones):
    plan = planned(composed(*tiny_voice(request.param, f"data.path={tones}"))[0])
    for parameter in plan.setup.module.parameters():  # some start at zero, which would hide a leak
        parameter.data += 0.02 * torch.randn_like(parameter)
    data = plan.setup.data
    examples = data.examples(data._corpus.train)
    return plan.setup.module.eval(), [examples[index] for index in range(4)]


def totals_and_gradient(task, batches):
    task.zero_grad()
    totals = 0
    for batch in batches:
        losses = task.losses(batch) | (task.scores(batch) or {})
        pairs = [v if isinstance(v, tuple) else (v.sum(), len(v)) for v in losses.values()]
        sum(total for total, _ in pairs).backward()
        totals += torch.tensor([[float(total.detach()), float(count)] for total, count in pairs])
    return totals, torch.cat([parameter.grad.flatten() for parameter in task.parameters()])


def test_padding_changes_no_loss_and_no_gradient(task_and_examples):
    task, examples = task_and_examples
    assert len({example["frames"] for example in examples}) > 1
    assert len({len(example["symbols"]) for example in examples}) > 1
    batch = collate(examples)
    pad = torch.nn.functional.pad
    batch |= {key: pad(batch[key], (0, 3)) for key in ("symbols", "timing")}
    batch |= {"mel": pad(batch["mel"], (0, 0, 0, 7)), "log_pitch": pad(batch["log_pitch"], (0, 7))}
    for row, example in enumerate(examples):
        batch["mel"][row, example["frames"] :] = 9
        batch["log_pitch"][row, example["frames"] :] = 6
    alone = totals_and_gradient(task, [collate([example]) for example in examples])
    together = totals_and_gradient(task, [batch])
    torch.testing.assert_close(together[0], alone[0], rtol=1e-4, atol=1e-4)
    assert (together[1] - alone[1]).norm() < 1e-3 * alone[1].norm()


@pytest.mark.parametrize(
    ("model", "millions"), [("fastspeech2", 27), ("tacotron2", 28), ("fastspeech", 51)]
)
def test_the_recipes_have_their_papers_sizes(model, millions):
    network = planned(composed(f"model={model}")[0]).setup.module.network
    assert round(sum(parameter.numel() for parameter in network.parameters()) / 1e6) == millions
