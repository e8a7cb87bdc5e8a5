"""Reduced precision for speed, with float32 for the decisions that rounding could change."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ausculta.core.types import Float64Array, IndexArray

_PILOT_ITEM_COUNT = 12


def recompute_near_boundary(
    values: NDArray[Any],
    compute_logits: Callable[[], Float64Array],
    compute_float32: Callable[[IndexArray], NDArray[Any]],
    margins: Float64Array,
) -> None:
    """Recompute in float32, in place, each item of `values` that has a logit near zero.

    The rounding error of a logit depends on the model and the probe, so it is measured on `_PILOT_ITEM_COUNT` items.

    Args:
        values: `(item, ...)` values computed in reduced precision.
        compute_logits: Returns the `(item, decision)` logits of the current `values`.
        compute_float32: Returns the float32 values for an array of item indices.
        margins: `(decision,)` thresholds on the absolute logit, in units of its RMS rounding error.
    """
    approximate_logits = compute_logits()
    pilot_indices = np.unique(np.linspace(0, len(values) - 1, _PILOT_ITEM_COUNT).astype(np.intp))
    values[pilot_indices] = compute_float32(pilot_indices)
    rms_error = np.sqrt(np.mean((compute_logits() - approximate_logits)[pilot_indices] ** 2, axis=0))
    boundary_indices = np.setdiff1d(
        np.flatnonzero((np.abs(approximate_logits) < margins * rms_error).any(axis=1)), pilot_indices
    )
    if len(boundary_indices):
        values[boundary_indices] = compute_float32(boundary_indices)
