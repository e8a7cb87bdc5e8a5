"""Weighted rank statistics."""

import numpy as np

from ausculta.core.types import BoolArray, Float64Array


def compute_weighted_ranks(values: Float64Array, weights: Float64Array) -> Float64Array:
    """Return, along the last axis of `values`, the weight of all smaller values plus half that of the equal ones.

    `weights` is `(row,)`, where `row` is the last axis of `values`. A NaN makes all ranks along that axis NaN.
    """
    order = np.argsort(values, axis=-1)
    sorted_values, sorted_weights = np.take_along_axis(values, order, axis=-1), weights[order]
    cumulative = sorted_weights.cumsum(axis=-1)
    is_first = np.ones(values.shape, dtype=bool)
    is_first[..., 1:] = sorted_values[..., 1:] != sorted_values[..., :-1]
    is_last = np.roll(is_first, -1, axis=-1)
    lower = np.maximum.accumulate(np.where(is_first, cumulative - sorted_weights, 0), axis=-1)
    upper = np.minimum.accumulate(np.where(is_last, cumulative, np.inf)[..., ::-1], axis=-1)[..., ::-1]
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, order, (lower + upper) / 2, axis=-1)
    return np.where(np.isnan(sorted_values[..., -1:]), np.nan, ranks)


def compute_auc(positive_mask: BoolArray, scores: Float64Array, weights: Float64Array | None = None) -> Float64Array:
    """Return the area under the ROC curve (the normalised Mann-Whitney U) of `scores` along the last axis.

    `weights` has shape `(row,)`. The result is NaN where `positive_mask` contains only one class.
    """
    weights = np.ones(positive_mask.shape[-1]) if weights is None else weights
    positive_weight, negative_weight = (
        np.einsum("...i,i->...", mask, weights) for mask in (positive_mask, ~positive_mask)
    )
    u_statistic = (
        np.einsum("...i,...i->...", positive_mask, compute_weighted_ranks(scores, weights) * weights)
        - positive_weight**2 / 2
    )
    return (
        u_statistic / np.where(positive_weight * negative_weight > 0, positive_weight * negative_weight, np.nan)
    ).clip(0, 1)


def compute_mean_auc(positive_mask: BoolArray, scores: Float64Array, weights: Float64Array | None = None) -> float:
    """Return the mean AUC over the draws of `(draw, recording)` arrays that have both classes, or NaN if none has."""
    aucs = compute_auc(positive_mask, scores, weights)
    return float(np.nanmean(aucs)) if np.isfinite(aucs).any() else np.nan


def compute_spearman_correlation(
    first: Float64Array, second: Float64Array, weights: Float64Array | None = None
) -> float:
    """Return the rank correlation over the pairs where both values are finite, with optional `(row,)` weights.

    The result is NaN for fewer than 3 pairs or a constant `first`, and 0 for a constant `second`.
    """
    finite_mask = np.isfinite(first) & np.isfinite(second)
    if finite_mask.sum() < 3 or not np.ptp(first[finite_mask]):
        return np.nan
    if not np.ptp(second[finite_mask]):
        return 0.0
    weights = np.ones(finite_mask.sum()) if weights is None else weights[finite_mask]
    covariance = np.cov(
        compute_weighted_ranks(np.array([first[finite_mask], second[finite_mask]]), weights), aweights=weights
    )
    return float(np.clip(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]), -1, 1))
