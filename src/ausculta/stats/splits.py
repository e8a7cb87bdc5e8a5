"""Speaker-grouped stratified cross-validation folds."""

import numpy as np
from numpy.typing import ArrayLike

from ausculta.core.types import BoolArray, IndexArray


def assign_speaker_folds(
    speaker_ids: ArrayLike, labels: ArrayLike | None = None, *, fold_count: int = 5, seed: int
) -> IndexArray:
    """Return the `(row,)` fold indices. All rows of a speaker are in one fold, regardless of the row order.

    Speakers are shuffled and assigned round-robin, stratified by `labels`. A speaker whose label changes between visits
    is in the stratum of the label that sorts last.
    """
    _, speaker_indices = np.unique(np.asarray(speaker_ids), return_inverse=True)
    strata = np.zeros(speaker_indices.max() + 1, dtype=np.intp)
    if labels is not None:
        np.maximum.at(strata, speaker_indices, np.unique(np.asarray(labels), return_inverse=True)[1])
    order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    speaker_folds = np.empty_like(strata)
    speaker_folds[order] = np.arange(len(order)) % fold_count
    return speaker_folds[speaker_indices]


def list_fold_masks(folds: IndexArray) -> list[BoolArray]:
    """Return one `(row,)` mask per distinct value of `folds`, in ascending order."""
    return [folds == fold for fold in np.unique(folds)]


def count_minority_speakers(positive_mask: BoolArray, speaker_ids: IndexArray) -> int:
    """Return the speaker count of the smaller class, from `(row,)` arrays. A speaker in both classes is positive."""
    positive_speaker_ids = set(speaker_ids[positive_mask])
    return min(len(positive_speaker_ids), len(set(speaker_ids) - positive_speaker_ids))
