"""The RNN-Transducer loss (Graves, 2012), in plain PyTorch."""

import torch
from torch import Tensor

from lt_tts.errors import UserError

# Stands in for the logarithm of 0, whose differences would be NaN.
_IMPOSSIBLE = -1e6


def transducer_loss(
    logits: Tensor, labels: Tensor, frames: Tensor, label_lengths: Tensor, blank: int = 0
) -> Tensor:
    """Minus the log-probability of each transcript, over all its alignments: (batch,).

    `logits` is (batch, frames, labels + 1, symbols) and `labels` is (batch, labels). Whatever lies
    past `frames` and `label_lengths`, both (batch,), is ignored. An example needs one frame, and
    may have no labels.
    """
    size, most_frames, most_labels = _checked_sizes(logits, labels, frames, label_lengths)
    device = logits.device
    in_time = torch.arange(most_frames, device=device) < frames[:, None]
    in_text = torch.arange(most_labels + 1, device=device) <= label_lengths[:, None]
    following = torch.nn.functional.pad(labels.masked_fill(~in_text[:, 1:], 0), (0, 1)).long()
    choices = torch.stack([torch.full_like(following, blank), following], dim=-1)

    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    moves = logits.log_softmax(-1).gather(-1, choices[:, None].expand(-1, most_frames, -1, -1))
    moves = moves.masked_fill(~(in_time[:, :, None] & in_text[:, None])[..., None], 0)
    # Sums along time reach thousands, and float32 would lose their small differences.
    exact = torch.float32 if device.type == "mps" else torch.float64
    wait, emit = moves.clamp(min=_IMPOSSIBLE).to(exact).permute(3, 2, 0, 1)  # (labels + 1, b, t)

    # With the blanks before frame t taken out of alpha[t], waiting is free, and the recursion
    # along time becomes one logcumsumexp for each label.
    waited = wait.cumsum(-1)
    before = waited - wait
    rows = [torch.zeros_like(before[0])]
    for step in (before[:-1] + emit[:-1] - before[1:]).unbind():
        rows.append((rows[-1] + step).logcumsumexp(-1))
    finished = torch.stack(rows) + waited
    examples = torch.arange(size, device=device)
    return -finished[label_lengths.long(), examples, frames.long() - 1].to(logits.dtype)


def _checked_sizes(
    logits: Tensor, labels: Tensor, frames: Tensor, label_lengths: Tensor
) -> tuple[int, int, int]:
    if logits.ndim != 4 or labels.shape != (len(logits), logits.shape[2] - 1):
        raise UserError(
            f"The logits have shape {tuple(logits.shape)} and the labels {tuple(labels.shape)}. "
            "Give (batch, frames, labels + 1, symbols) and (batch, labels)."
        )
    size, most_frames, most_labels = len(logits), logits.shape[1], labels.shape[1]
    for name, lengths, least, most in (
        ("frames", frames, 1, most_frames),
        ("label_lengths", label_lengths, 0, most_labels),
    ):
        # On an accelerator, looking at the values would make the host wait.
        outside = lengths.is_cpu and bool(((lengths < least) | (lengths > most)).any())
        if lengths.shape != (size,) or outside:
            raise UserError(f"{name} must hold {size} lengths, each from {least} to {most}.")
    return size, most_frames, most_labels
