"""Cross-fitting of protectors, so that each speaker is evaluated under a protector fitted on other speakers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ausculta.core.types import BoolArray, FeatureMatrix, IndexArray
from ausculta.protect.features.protector import FeatureProtection, FitProtectorTask, Protector
from ausculta.runtime.digest import create_seeded_rng
from ausculta.runtime.runner import Runner
from ausculta.stats.splits import assign_speaker_folds, list_fold_masks


@dataclass(frozen=True, eq=False)
class Fold:
    """One speaker-grouped fold, with its protector and that protector's output."""

    held_out_mask: BoolArray
    """The recordings to evaluate. The protector, attacker and classifier are trained on the remainder."""
    protector: Protector
    released: FeatureMatrix
    """The `(recording, dimension)` output of `protector` for all recordings."""


def build_held_out_masks(speaker_ids: IndexArray, labels: NDArray[Any] | None, seed: int) -> list[BoolArray]:
    """Return a `(recording,)` mask for each of 2 to 5 speaker-grouped folds, stratified by `labels` if given."""
    # Trials are formed within a fold, so each fold requires several speakers.
    return list_fold_masks(
        assign_speaker_folds(speaker_ids, labels, fold_count=int(np.clip(len(set(speaker_ids)) // 4, 2, 5)), seed=seed)
    )


def build_shared_folds(held_out_masks: list[BoolArray], protector: Protector, released: FeatureMatrix) -> list[Fold]:
    """Return one fold per mask, all sharing the same `protector` and `released` objects."""
    return [Fold(mask, protector, released) for mask in held_out_masks]


def cross_fit_protectors(
    method: FeatureProtection,
    table: pd.DataFrame,
    speaker_ids: IndexArray,
    held_out_masks: list[BoolArray],
    runner: Runner,
    seed: int,
    labelled_table: tuple[pd.DataFrame, BoolArray] | None = None,
) -> list[Fold]:
    """Return one fold per mask, with a protector fitted on the rows of `table` outside that mask.

    Unless `method.needs_training`, all folds share one protector. If `method.needs_labels` is True, it is fitted on
    `labelled_table`: a table with the same rows as `table`, and its positive mask.
    """
    if not method.needs_training:
        protector = method.fit(table, speaker_ids, None, seed)
        return build_shared_folds(
            held_out_masks, protector, protector.protect_table(table, create_seeded_rng(seed, "release"))
        )
    training_table, labels = (
        labelled_table if labelled_table and method.needs_labels else (table, np.zeros(len(table), dtype=bool))
    )
    tasks = [
        FitProtectorTask.from_table(method, training_table[~mask], speaker_ids[~mask], labels[~mask], seed)
        for mask in held_out_masks
    ]
    protectors = map(Protector.from_arrays, runner.run(tasks, "Fitting encoders"))
    return [
        Fold(mask, protector, protector.protect_table(table, create_seeded_rng(seed, "release", mask)))
        for mask, protector in zip(held_out_masks, protectors, strict=True)
    ]
