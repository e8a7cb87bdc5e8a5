"""Standardisation of vectors with missing values."""

from dataclasses import dataclass

import numpy as np

from ausculta.core.types import FeatureMatrix, Float64Array


@dataclass(frozen=True, eq=False)
class Scaler:
    """Converts `(row, dimension)` vectors to z-scores, imputing the mean for missing values."""

    mean: Float64Array
    std: Float64Array

    @classmethod
    def fit(cls, vectors: FeatureMatrix) -> "Scaler":
        """Estimate each column's mean and standard deviation. A constant column gets `std=inf`, so it maps to 0."""
        mean = np.nansum(vectors, axis=0) / np.isfinite(vectors).sum(axis=0).clip(min=1)
        std = np.nan_to_num(vectors - mean).std(axis=0)
        return cls(mean, np.where(std > 1e-9, std, np.inf))

    def subtract_mean(self, vectors: FeatureMatrix) -> FeatureMatrix:
        """Return the centred `vectors`, with 0 for missing values."""
        return np.nan_to_num(vectors - self.mean)

    def __call__(self, vectors: FeatureMatrix) -> FeatureMatrix:
        """Return the z-scores of `vectors`, clipped to [-4, 4]."""
        # Without clipping, a column with a near-zero variance in the training data would dominate the others.
        return (self.subtract_mean(vectors) / self.std).clip(-4, 4)
