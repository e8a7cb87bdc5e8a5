"""The four shuffle baselines. The privacy paper names but does not define them, so these definitions are ours.

Each preserves the highest-ranked dimensions of the paper's vector, and permutes the others across recordings.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ausculta.audio.prosody import PAPER_FEATURES
from ausculta.core.errors import InputError
from ausculta.core.types import FeatureMatrix, Float64Array, IndexArray
from ausculta.protect.base import setting
from ausculta.protect.features.information import compute_prosody_mutual_information, select_top_fraction
from ausculta.protect.features.inputs import get_paper_columns
from ausculta.protect.features.protector import Protector
from ausculta.stats.scaler import Scaler


@dataclass(frozen=True)
class _Shuffle(ABC):
    name: ClassVar[str]
    needs_training: ClassVar[bool] = True
    needs_labels: ClassVar[bool] = False

    keep: float = setting(0.2, "Fraction of dimensions that are not shuffled across recordings.")

    def __post_init__(self) -> None:
        if not 0 <= self.keep <= 1:
            raise InputError(f"The setting keep must be between 0 and 1, got {self.keep}.")

    def fit(self, table: pd.DataFrame, speaker_ids: IndexArray, labels: NDArray[Any] | None, seed: int) -> Protector:
        """Return a protector that shuffles all dimensions except the most important fraction `keep`."""
        identity_protector = Protector.build_identity(get_paper_columns(table))
        vectors = identity_protector.prepare_inputs(table)
        scores = self.compute_importance(Scaler.fit(vectors)(vectors), labels, seed)
        return replace(identity_protector, shuffled_mask=~select_top_fraction(scores, self.keep))

    @abstractmethod
    def compute_importance(
        self, standardised_vectors: FeatureMatrix, labels: NDArray[Any] | None, seed: int
    ) -> Float64Array:
        """Return one importance score per column of `standardised_vectors` `(recording, dimension)`."""


class ShuffleRandom(_Shuffle):
    """Shuffles all dimensions except a random subset. Speakers stay identifiable."""

    name: ClassVar[str] = "shuffle-random"
    hides_words: ClassVar[bool] = True

    def compute_importance(
        self, standardised_vectors: FeatureMatrix, labels: NDArray[Any] | None, seed: int
    ) -> Float64Array:
        """Return a uniform random score per dimension."""
        return np.random.default_rng(seed).random(size=standardised_vectors.shape[1:])


class ShuffleByShap(_Shuffle):
    """Shuffles all dimensions except those with the largest SHAP values for the label. Speakers stay identifiable."""

    name: ClassVar[str] = "shuffle-shap"
    hides_words: ClassVar[bool] = True
    needs_labels: ClassVar[bool] = True

    def compute_importance(
        self, standardised_vectors: FeatureMatrix, labels: NDArray[Any] | None, seed: int
    ) -> Float64Array:
        """Return each dimension's mean absolute SHAP value in a logistic regression on `labels`."""
        from ausculta.stats.logistic import build_logistic_regression

        # For a linear model, a SHAP value is exactly the weight times the distance from the mean.
        weights = build_logistic_regression(0.1, balanced=False).fit(standardised_vectors, labels).coef_
        return np.abs(weights).mean(axis=0) * np.abs(standardised_vectors - standardised_vectors.mean(axis=0)).mean(
            axis=0
        )


class ShuffleByLabel(_Shuffle):
    """Shuffles all dimensions except those of highest mutual information with the label. Speakers stay identifiable."""

    name: ClassVar[str] = "shuffle-mi-label"
    hides_words: ClassVar[bool] = True
    needs_labels: ClassVar[bool] = True

    def compute_importance(
        self, standardised_vectors: FeatureMatrix, labels: NDArray[Any] | None, seed: int
    ) -> Float64Array:
        """Return each dimension's mutual information with `labels`."""
        from sklearn.feature_selection import mutual_info_classif

        return mutual_info_classif(standardised_vectors, labels, random_state=seed)


class ShuffleByProsody(_Shuffle):
    """Shuffles all dimensions except those of highest mutual information with prosody. Speakers stay identifiable."""

    name: ClassVar[str] = "shuffle-mi-prosody"
    hides_words: ClassVar[bool] = True

    def compute_importance(
        self, standardised_vectors: FeatureMatrix, labels: NDArray[Any] | None, seed: int
    ) -> Float64Array:
        """Return each dimension's mutual information with the prosodic features, which are the last columns."""
        return compute_prosody_mutual_information(
            standardised_vectors, standardised_vectors[:, -len(PAPER_FEATURES) :], seed
        )
