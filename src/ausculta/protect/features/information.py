"""Ranking of dimensions by mutual information with prosody, and noise for the low-ranked dimensions."""

import numpy as np

from ausculta.core.types import BoolArray, FeatureMatrix, Float64Array


def compute_prosody_mutual_information(vectors: FeatureMatrix, prosody: FeatureMatrix, seed: int) -> Float64Array:
    """Return the mutual information of each column of `vectors`, summed over the columns of `prosody`."""
    from sklearn.feature_selection import mutual_info_regression

    return np.sum([mutual_info_regression(vectors, feature, random_state=seed) for feature in prosody.T], axis=0)


def select_top_fraction(scores: Float64Array, fraction: float) -> BoolArray:
    """Return a mask of the highest `fraction` of `scores`. Ties favour the lower index."""
    top_mask = np.zeros(len(scores), dtype=bool)
    top_mask[np.argsort(-scores, kind="stable")[: round(fraction * len(scores))]] = True
    return top_mask


def compute_guided_noise_std(
    vectors: FeatureMatrix, prosody: FeatureMatrix, keep_fraction: float, noise_scale: float, seed: int
) -> Float64Array:
    """Return the noise standard deviation for each column of `vectors`.

    It is zero for the `keep_fraction` of columns with the highest mutual information with `prosody`, and `noise_scale`
    times the column's standard deviation for the others.
    """
    return np.where(
        select_top_fraction(compute_prosody_mutual_information(vectors, prosody, seed), keep_fraction),
        0,
        noise_scale * vectors.std(axis=0),
    )
