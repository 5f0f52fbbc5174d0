"""The RNN-Transducer loss (Graves, 2012), in plain PyTorch."""

import torch
from torch import Tensor

from lt_tts.errors import UserError

# Log-probabilities are clamped to this value, because the difference of two -inf values is NaN.
_MIN_LOG_PROB = -1e6


def transducer_loss(
    logits: Tensor, labels: Tensor, frames: Tensor, label_lengths: Tensor, blank: int = 0
) -> Tensor:
    """Compute the negative log-likelihood of each transcript, summed over all its alignments.

    Positions beyond `frames` and `label_lengths` are padding, and are ignored.

    Args:
        logits: The joint network's output, of shape (batch, max_frames, max_labels + 1, symbols).
        labels: The transcripts, of shape (batch, max_labels).
        frames: The number of frames of each example, of shape (batch,). Each must be at least 1.
        label_lengths: The number of labels of each example, of shape (batch,). Each may be 0.
        blank: The index of the blank symbol.

    Returns:
        A tensor of shape (batch,).
    """
    _check_inputs(logits, labels, frames, label_lengths)
    batch_size, max_frames = logits.shape[:2]
    max_labels = labels.shape[1]
    device = logits.device
    frame_mask = torch.arange(max_frames, device=device) < frames[:, None]
    label_mask = torch.arange(max_labels + 1, device=device) <= label_lengths[:, None]

    # Each node of the lattice has two transitions: the blank, and the next label.
    next_labels = labels.masked_fill(~label_mask[:, 1:], 0)
    next_labels = torch.nn.functional.pad(next_labels, (0, 1)).long()
    transitions = torch.stack([torch.full_like(next_labels, blank), next_labels], dim=-1)
    transitions = transitions[:, None].expand(-1, max_frames, -1, -1)

    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    log_probs = logits.log_softmax(-1).gather(-1, transitions)
    node_mask = frame_mask[:, :, None] & label_mask[:, None]
    log_probs = log_probs.masked_fill(~node_mask[..., None], 0).clamp(min=_MIN_LOG_PROB)
    # Sums over time reach the thousands, where float32 would lose their small differences.
    sum_dtype = torch.float32 if device.type == "mps" else torch.float64
    # Both have shape (max_labels + 1, batch, max_frames).
    blank_log_probs, label_log_probs = log_probs.to(sum_dtype).permute(3, 2, 0, 1)

    # Subtracting the blanks before frame t from the forward variable alpha[t] makes a blank cost
    # nothing. The recursion over time then becomes a single logcumsumexp for each label.
    blanks_through = blank_log_probs.cumsum(-1)
    blanks_before = blanks_through - blank_log_probs
    label_steps = blanks_before[:-1] + label_log_probs[:-1] - blanks_before[1:]
    shifted_alphas = [torch.zeros_like(blanks_before[0])]
    for label_step in label_steps.unbind():
        shifted_alphas.append((shifted_alphas[-1] + label_step).logcumsumexp(-1))

    # Adding the blanks back, including the final one, gives the likelihood of ending at each node.
    log_likelihoods = torch.stack(shifted_alphas) + blanks_through
    examples = torch.arange(batch_size, device=device)
    return -log_likelihoods[label_lengths.long(), examples, frames.long() - 1].to(logits.dtype)


def _check_inputs(logits: Tensor, labels: Tensor, frames: Tensor, label_lengths: Tensor) -> None:
    if logits.ndim != 4 or labels.shape != (len(logits), logits.shape[2] - 1):
        raise UserError(
            f"The logits have shape {tuple(logits.shape)} and the labels {tuple(labels.shape)}. "
            "Give (batch, frames, labels + 1, symbols) and (batch, labels)."
        )
    _check_lengths("frames", frames, len(logits), minimum=1, maximum=logits.shape[1])
    _check_lengths("label_lengths", label_lengths, len(logits), minimum=0, maximum=labels.shape[1])


def _check_lengths(name: str, lengths: Tensor, batch_size: int, minimum: int, maximum: int) -> None:
    # The values are checked only on the CPU. Reading them from a GPU would make the host wait.
    out_of_range = lengths.is_cpu and bool(((lengths < minimum) | (lengths > maximum)).any())
    if lengths.shape != (batch_size,) or out_of_range:
        raise UserError(f"{name} must hold {batch_size} lengths, each from {minimum} to {maximum}.")
