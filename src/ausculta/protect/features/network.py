"""The shared encoder and its two heads, trained through gradient reversal."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ausculta.core.types import FeatureMatrix, Float64Array, IndexArray
from ausculta.protect.features.protector import Layers, apply_layers


class _GradientReversal(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, strength: float) -> Tensor:
        context.strength = strength
        return inputs.view_as(inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return -context.strength * gradient, None


def reverse_gradient(inputs: Tensor, strength: float) -> Tensor:
    """Return `inputs` unchanged, and multiply its gradient by `-strength` (the paper's lambda)."""
    return _GradientReversal.apply(inputs, strength)  # type: ignore[no-untyped-call]


def compute_total_loss(
    predicted_prosody: Tensor, prosody: Tensor, logits: Tensor, speaker_indices: Tensor, alpha: float
) -> Tensor:
    """Return the batch mean of `alpha * squared prosody error + (1 - alpha) * speaker cross-entropy`."""
    return alpha * (predicted_prosody - prosody).square().sum(dim=1).mean() + (1 - alpha) * F.cross_entropy(
        logits, speaker_indices
    )


def train_network(
    inputs: FeatureMatrix,
    prosody: FeatureMatrix,
    speaker_ids: IndexArray,
    seed: int,
    *,
    hidden_size: int,
    output_size: int,
    reversal_strengths: Float64Array,
    alpha: float,
    batch_size: int,
    learning_rates: tuple[float, float],
) -> tuple[Layers, Layers]:
    """Train for one epoch per value of `reversal_strengths`, and return the encoder and the speaker head.

    `learning_rates` holds the rate of the encoder and the prosody head, then the rate of the speaker head.
    """
    rng = np.random.default_rng(seed)
    input_tensor, prosody_tensor = (torch.tensor(values, dtype=torch.float32) for values in (inputs, prosody))
    speaker_indices = torch.tensor(np.unique(speaker_ids, return_inverse=True)[1])
    encoder = _initialise_layers([input_tensor.shape[1], hidden_size, output_size], rng)
    prosody_head = _initialise_layers([output_size, prosody_tensor.shape[1]], rng)
    speaker_head = _initialise_layers([output_size, output_size, int(speaker_indices.max()) + 1], rng)
    shared_parameters, adversary_parameters = ([*chain(*layers)] for layers in (encoder + prosody_head, speaker_head))
    parameter_groups = [
        {"params": shared_parameters, "lr": learning_rates[0]},
        {"params": adversary_parameters, "lr": learning_rates[1]},
    ]
    optimiser = torch.optim.Adam(parameter_groups, fused=True)
    for strength in reversal_strengths:
        for batch_indices in torch.tensor(rng.permutation(len(input_tensor))).split(batch_size):
            encoded = apply_layers(encoder, input_tensor[batch_indices])
            logits = apply_layers(speaker_head, reverse_gradient(encoded, float(strength)))
            optimiser.zero_grad()
            compute_total_loss(
                apply_layers(prosody_head, encoded),
                prosody_tensor[batch_indices],
                logits,
                speaker_indices[batch_indices],
                alpha,
            ).backward()
            # The encoder can raise the speaker loss without bound.
            torch.nn.utils.clip_grad_norm_(shared_parameters + adversary_parameters, 1.0)
            optimiser.step()
    return _convert_to_arrays(encoder), _convert_to_arrays(speaker_head)


def _initialise_layers(layer_sizes: Sequence[int], rng: np.random.Generator) -> Layers:
    def sample_parameter(fan_in: int, *shape: int) -> Tensor:
        return torch.tensor(rng.uniform(-1, 1, shape) / fan_in**0.5, dtype=torch.float32, requires_grad=True)

    return tuple(
        (sample_parameter(input_size, input_size, output_size), sample_parameter(input_size, output_size))
        for input_size, output_size in pairwise(layer_sizes)
    )


def _convert_to_arrays(layers: Layers) -> Layers:
    return tuple((weight.detach().numpy(), bias.detach().numpy()) for weight, bias in layers)
