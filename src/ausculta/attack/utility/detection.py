"""Detection of a real or simulated condition from released audio or feature vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ausculta.attack.folds import Fold, build_held_out_masks, build_shared_folds
from ausculta.attack.utility.classifiers import (
    LOGISTIC_REGRESSION,
    ClassificationTask,
    build_detection_table,
    compute_held_out_margins,
)
from ausculta.audio.prosody import PRESERVED_MEASURES
from ausculta.core.types import BoolArray, FeatureMatrix, IndexArray, LabelDraws
from ausculta.corpus.recording import Recording
from ausculta.protect.features.inputs import get_paper_columns
from ausculta.protect.features.protector import Protector
from ausculta.runtime.digest import create_seeded_rng
from ausculta.runtime.runner import Runner
from ausculta.stats.ranks import compute_mean_auc
from ausculta.stats.splits import assign_speaker_folds, count_minority_speakers, list_fold_masks
from ausculta.stats.weights import compute_speaker_weights

PAPER_VECTOR, TIMING_MEASURES, RELEASED_VECTOR = "paper's vector", "timing measures", "released vector"
MIN_SPEAKERS_PER_CLASS = 5
SLOW_CLASSIFIER_DRAW_COUNT = 3
DETECTION_MEASURES = (
    *PRESERVED_MEASURES,
    "voiced_runs_per_phrase_second",
    "pauses_per_minute",
    "mean_pause_s",
    "mean_phrase_s",
)
"""The timing and intonation measures that do not scale with the duration of a recording."""


def has_enough_speakers_per_class(positive_mask: BoolArray, speaker_ids: IndexArray) -> bool:
    """Return whether both classes of `positive_mask` have at least `MIN_SPEAKERS_PER_CLASS` speakers."""
    return count_minority_speakers(positive_mask, speaker_ids) >= MIN_SPEAKERS_PER_CLASS


@dataclass(frozen=True, eq=False)
class DetectionEvaluator:
    """Cross-validates one binary detection task on one corpus.

    `label_draws` has the shape `(draw, recording)`. With simulated labels, `slowed_table` holds the features of the
    recordings with the timing effect. With real labels it is None, and there is one draw.
    """

    original_table: pd.DataFrame
    slowed_table: pd.DataFrame | None
    label_draws: LabelDraws
    speaker_ids: IndexArray
    runner: Runner
    seed: int
    use_macro_average: bool = False

    @cached_property
    def held_out_masks(self) -> list[BoolArray]:
        """The speaker-grouped folds, stratified by the first label draw."""
        return build_held_out_masks(self.speaker_ids, self.label_draws[0], self.seed)

    def build_labelled_table(
        self, table: pd.DataFrame, slowed_table: pd.DataFrame | None
    ) -> tuple[pd.DataFrame, BoolArray]:
        """Return `table`, with any positive rows from `slowed_table`, and the positive mask of the first draw."""
        positive_mask = self.label_draws[0]
        return table if slowed_table is None else table.mask(
            pd.Series(positive_mask), slowed_table, axis=0
        ), positive_mask

    def evaluate_audio(
        self, table: pd.DataFrame, slowed_table: pd.DataFrame | None, classifiers: Sequence[str]
    ) -> pd.DataFrame:
        """Return the rows of `evaluate_vectors` for both feature sets that a recipient can extract from audio."""
        return pd.concat(
            self.evaluate_vectors(folds, slowed_table, classifiers).assign(features=name)
            for name, folds in self._build_feature_set_folds(table).items()
        )

    def evaluate_vectors(
        self,
        folds: Sequence[Fold],
        slowed_table: pd.DataFrame | None,
        classifiers: Sequence[str] = (LOGISTIC_REGRESSION,),
    ) -> pd.DataFrame:
        """Return one row per classifier and metric for the released vectors of `folds`.

        `auc_drop` is relative to the same classifier on the unprotected feature set with the higher AUC.
        """
        tables, weights = [], compute_speaker_weights(self.speaker_ids, self.label_draws[0])
        for classifier in classifiers:
            margins = self.compute_margins(classifier, folds, slowed_table)
            label_draws = self.label_draws[: len(margins)]
            unprotected_margins = [
                self.compute_margins(classifier, unprotected_folds, self.slowed_table)
                for unprotected_folds in self._build_feature_set_folds(self.original_table).values()
            ]
            best_margins = unprotected_margins[
                int(np.argmax([compute_mean_auc(label_draws, candidate, weights) for candidate in unprotected_margins]))
            ]
            table = build_detection_table(
                label_draws,
                margins,
                best_margins,
                self.speaker_ids,
                self.seed,
                use_macro_average=self.use_macro_average,
            )
            tables.append(table.assign(features=RELEASED_VECTOR, classifier=classifier, draws=len(label_draws)))
        return pd.concat(tables)[["features", "classifier", "draws", "metric", "value", "ci_low", "ci_high"]]

    def _build_feature_set_folds(self, table: pd.DataFrame) -> dict[str, list[Fold]]:
        columns_by_feature_set = {PAPER_VECTOR: get_paper_columns(table), TIMING_MEASURES: list(DETECTION_MEASURES)}
        protectors = {
            name: Protector.build_identity(column_names) for name, column_names in columns_by_feature_set.items()
        }
        return {
            name: build_shared_folds(self.held_out_masks, protector, protector.encode_table(table))
            for name, protector in protectors.items()
        }

    def compute_margins(
        self, classifier: str, folds: Sequence[Fold], slowed_table: pd.DataFrame | None
    ) -> FeatureMatrix:
        """Return the held-out `(draw, recording)` margins of `classifier`.

        Classifiers other than logistic regression use only the first `SLOW_CLASSIFIER_DRAW_COUNT` draws.
        """
        label_draws = (
            self.label_draws if classifier == LOGISTIC_REGRESSION else self.label_draws[:SLOW_CLASSIFIER_DRAW_COUNT]
        )
        tasks = []
        for fold in folds:
            positive_features = fold.released
            if slowed_table is not None:
                # Shuffled values are drawn from the whole release, so they must not depend on the simulated label.
                positive_features = fold.protector.protect_table(slowed_table, create_seeded_rng(self.seed, "slowed"))
                positive_features = np.where(fold.protector.shuffled_mask, fold.released, positive_features)
            tasks.append(
                ClassificationTask(
                    classifier, fold.released, positive_features, label_draws, fold.held_out_mask, self.seed
                )
            )
        return compute_held_out_margins(tasks, self.runner)


def compute_audio_detection(
    negative_features: Sequence[FeatureMatrix],
    positive_features: Sequence[FeatureMatrix],
    label_draws: LabelDraws,
    speaker_ids: IndexArray,
    seed: int,
) -> tuple[float, ...]:
    """Cross-validate a logistic regression on the originals and, separately, on an audio release.

    Args:
        negative_features: The `(recording, dimension)` features of the originals, then those of the release.
        positive_features: The same for a recording labelled positive. With real labels, equal to `negative_features`.
        label_draws: `(draw, recording)`. Each draw has its own speaker-grouped, stratified folds.
        speaker_ids: `(recording,)`.
        seed: Seeds the folds and the bootstrap.

    Returns:
        The AUC on the originals, then the AUC on the release and the AUC drop, each followed by its 95% interval.
    """
    margins = np.zeros((2, *label_draws.shape))
    for draw, side in np.ndindex(len(label_draws), 2):
        for held_out_mask in list_fold_masks(assign_speaker_folds(speaker_ids, label_draws[draw], seed=seed)):
            task = ClassificationTask(
                LOGISTIC_REGRESSION,
                negative_features[side],
                positive_features[side],
                label_draws[[draw]],
                held_out_mask,
                seed,
            )
            margins[side, draw, held_out_mask] = task.run()["margins"][0]
    table = build_detection_table(label_draws, margins[1], margins[0], speaker_ids, seed).set_index("metric")
    auc, auc_drop = table.loc[["auc", "auc_drop"]].to_numpy().tolist()
    return auc[0] + auc_drop[0], *auc, *auc_drop


def get_positive_mask(recordings: Sequence[Recording], positive_label: str) -> BoolArray:
    """Return the `(recording,)` mask of the recordings whose label is `positive_label`."""
    return np.array([recording.label == positive_label for recording in recordings])
