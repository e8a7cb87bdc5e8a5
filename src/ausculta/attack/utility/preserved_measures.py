"""Agreement between the prosodic measures of the originals and those recovered from a release."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from ausculta.attack.folds import Fold
from ausculta.core.types import FeatureMatrix, IndexArray
from ausculta.stats.intervals import Estimate, bootstrap_by_speaker
from ausculta.stats.ranks import compute_spearman_correlation
from ausculta.stats.scaler import Scaler
from ausculta.stats.weights import compute_speaker_weights

_RESAMPLE_COUNT = 300


def compute_measure_correlations(
    original: pd.DataFrame, released: pd.DataFrame, speaker_ids: IndexArray, seed: int
) -> pd.DataFrame:
    """Return one row per column of `original`: its Spearman correlation with `released`, and the mean of each.

    Speakers have equal weight, and the interval is from a speaker-level bootstrap.
    """
    rows = []
    for measure in original:
        original_values, released_values = original[measure].to_numpy(), released[measure].to_numpy()
        correlation = _estimate_spearman_correlation(original_values, released_values, speaker_ids, seed)
        means = [pd.Series(values).groupby(speaker_ids).mean().mean() for values in (original_values, released_values)]
        rows.append((measure, *correlation, *means))
    return pd.DataFrame(rows, columns=["measure", "spearman", "ci_low", "ci_high", "mean_original", "mean_protected"])


def _estimate_spearman_correlation(
    original_values: FeatureMatrix, released_values: FeatureMatrix, speaker_ids: IndexArray, seed: int
) -> Estimate:
    if np.isnan(compute_spearman_correlation(original_values, released_values)):
        return Estimate(np.nan, np.nan, np.nan)
    weights = np.zeros(len(speaker_ids))
    is_finite = np.isfinite(original_values) & np.isfinite(released_values)
    weights[is_finite] = compute_speaker_weights(speaker_ids[is_finite])
    return bootstrap_by_speaker(
        lambda rows: compute_spearman_correlation(original_values[rows], released_values[rows], weights[rows]),
        speaker_ids,
        seed=seed,
        resample_count=_RESAMPLE_COUNT,
    )


def decode_measures(folds: Sequence[Fold], measures: pd.DataFrame) -> pd.DataFrame:
    """Return out-of-fold ridge predictions of each column of `measures` from the released vectors of `folds`."""
    predictions = np.full(measures.shape, np.nan)
    for fold in folds:
        vectors = Scaler.fit(fold.released)(fold.released)
        for column_index, targets in enumerate(measures.to_numpy().T):
            train_mask = ~fold.held_out_mask & np.isfinite(targets)
            if train_mask.sum() > 1:
                ridge = RidgeCV(np.logspace(-2, 4, 7)).fit(vectors[train_mask], targets[train_mask])
                # A fold's intercept is anticorrelated with its held-out targets, which biases the pooled correlation.
                predictions[fold.held_out_mask, column_index] = vectors[fold.held_out_mask] @ ridge.coef_ + np.nanmean(
                    targets
                )
    return pd.DataFrame(predictions, columns=measures.columns)
