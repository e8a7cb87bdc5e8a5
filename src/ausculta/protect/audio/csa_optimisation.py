"""The equations of the cumulative signal attack, and its gradient descent."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from ausculta.models.asr.ctc import CtcRecogniser


def compute_patch_means(delta: Tensor, patch_samples: int) -> Tensor:
    """Return the mean of each consecutive `patch_samples` values of `delta`. The last patch is zero-padded."""
    return F.pad(delta, (0, -len(delta) % patch_samples)).view(-1, patch_samples).mean(dim=1)


def compute_cumulative_signal(patch_means: Tensor, keyword_mask: Tensor) -> Tensor:
    """Return the cumulative sum of `patch_means` where `keyword_mask` is true. All shapes are `(patch,)`."""
    return (patch_means * keyword_mask).cumsum(dim=0)


def expand_patches(patch_values: Tensor, patch_samples: int, sample_count: int) -> Tensor:
    """Repeat each of `patch_values` `patch_samples` times, and truncate the result to `sample_count`."""
    return patch_values[:, None].expand(-1, patch_samples).flatten()[:sample_count]


def clip_amplitude(values: Tensor, limit: float) -> Tensor:
    """Clip `values` to `[-limit, limit]`, preserving the gradient of values exactly at the limit.

    From torch 2.14, `clamp` gives those values zero gradient, so they could never leave the limit.
    """
    clipped = values.detach().clamp(-limit, limit)
    return torch.where(clipped == values, values, clipped)


def compute_adversarial_waveform(clean_waveform: Tensor, perturbation: Tensor, epsilon: float) -> Tensor:
    """Add `perturbation`, clipped to `epsilon`, to `clean_waveform`, and clip the sum to full scale."""
    return clip_amplitude(clean_waveform + clip_amplitude(perturbation, epsilon), 1)


def apply_signed_gradient_step(delta: Tensor, gradient: Tensor, step_size: float, epsilon: float) -> Tensor:
    """Move `delta` by `step_size` against the sign of `gradient`, and project it onto `[-epsilon, epsilon]`."""
    return (delta - step_size * gradient.sign()).clamp(-epsilon, epsilon)


def compute_target_loss(surrogate: CtcRecogniser, waveform: Tensor, target_tokens: Sequence[int]) -> Tensor:
    """Return the CTC loss of `target_tokens`, or zero if `waveform` has too few frames to align them."""
    log_probabilities = surrogate.compute_log_probabilities(waveform).cpu()  # Apple's MPS has no CTC loss.
    tokens, frame_count, token_count = map(torch.tensor, (target_tokens, len(log_probabilities), len(target_tokens)))
    return F.ctc_loss(log_probabilities, tokens, frame_count, token_count, blank=surrogate.blank_id, zero_infinity=True)


def run_pgd(
    compute_loss: Callable[[Tensor], Tensor],
    initial_delta: Tensor,
    *,
    step_size: float,
    epsilon: float,
    step_count: int,
) -> Tensor:
    """Minimise `compute_loss` by `step_count` steps of projected gradient descent, and return the final perturbation.

    If the iterates enter a cycle, the final one is determined and the remaining steps are skipped.
    """
    recent_deltas = [initial_delta]
    for completed_count in range(1, step_count + 1):
        current_delta = recent_deltas[-1].detach().requires_grad_()
        with torch.enable_grad():
            (gradient,) = torch.autograd.grad(compute_loss(current_delta), current_delta)
        delta = apply_signed_gradient_step(recent_deltas[-1], gradient, step_size, epsilon)
        for period in range(1, len(recent_deltas) + 1):
            if torch.equal(delta, recent_deltas[-period]):
                return recent_deltas[-period:][(step_count - completed_count) % period]
        recent_deltas = [*recent_deltas[-7:], delta]
    return recent_deltas[-1]
