"""Closed-set speaker identification: runs the white-box attacks and scores them.

Each attacker is trained on half of the speakers, and identifies the speaker of a released vector among the other half,
who are enrolled from their other visits. If all speakers were candidates, a fitted model would distinguish its training
speakers from the rest, and exceed chance on pure noise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ausculta.attack.folds import Fold, build_shared_folds, cross_fit_protectors
from ausculta.attack.speaker.trials import MIN_SPEAKER_COUNT, Trials
from ausculta.attack.speaker.verification import PRIVACY_COLUMNS, compute_visit_indices
from ausculta.attack.speaker.white_box_attacks import (
    WHITE_BOX_ATTACKS,
    WhiteBoxInputs,
    run_gradient_inversion,
    run_parameter_exploitation,
)
from ausculta.attack.utility.detection import has_enough_speakers_per_class
from ausculta.attack.working_audio import build_feature_table
from ausculta.core.types import BoolArray, FeatureMatrix, IndexArray, ScoreMatrix
from ausculta.features.voices import SpeakerFeatures
from ausculta.protect.features.adversarial import Adversarial
from ausculta.protect.features.inputs import get_paper_columns
from ausculta.protect.features.protector import Protector
from ausculta.runtime.runner import Runner
from ausculta.stats.intervals import Estimate, estimate_clustered_rate
from ausculta.stats.logistic import build_logistic_regression
from ausculta.stats.scaler import Scaler
from ausculta.stats.splits import assign_speaker_folds
from ausculta.stats.weights import compute_speaker_weights

LabelledTable = tuple[pd.DataFrame, BoolArray]
"""A feature table with one row per recording, and its positive mask."""

_SPEAKER_ENCODER_METHOD = Adversarial(lambda_start=-1, lambda_end=-1, noise=0, epochs=20, speaker_rate=0.001)
_ATTACKS_REQUIRING_ENCODER = (run_gradient_inversion, run_parameter_exploitation)


@dataclass(frozen=True, eq=False)
class WhiteBoxEvaluator:
    """Runs the four white-box attacks on one corpus.

    A result maps each attack's name to its success rate and its diagnostic stability, which is NaN if `labelled_table`
    is None.
    """

    original_table: pd.DataFrame
    trials: Trials
    labelled_table: LabelledTable | None
    runner: Runner
    seed: int

    @cached_property
    def held_out_masks(self) -> list[BoolArray]:
        """The two speaker-grouped halves. The folds passed to `attack_features` must use these masks."""
        positive_mask = self.labelled_table[1] if self.labelled_table else 0
        fold_ids = assign_speaker_folds(
            self.trials.speaker_ids,
            2 * positive_mask + self.trials.genuine_mask.any(axis=1),
            fold_count=2,
            seed=self.seed,
        )
        return [fold_ids == 0, fold_ids == 1]

    @cached_property
    def chance_rate(self) -> float:
        """The success rate of a uniform random choice among the enrolled speakers of each half."""
        speaker_ids, has_genuine_trial = self.trials.speaker_ids, self.trials.genuine_mask.any(axis=1)
        expected_correct_count = sum(
            (mask & has_genuine_trial).sum() / len(set(speaker_ids[mask & has_genuine_trial]))
            for mask in self.held_out_masks
        )
        return float(expected_correct_count / has_genuine_trial.sum())

    def attack_features(
        self, folds: Sequence[Fold], self_protected_table: pd.DataFrame | None = None
    ) -> dict[str, tuple[Estimate, ...]]:
        """Attack the released vectors of `folds`. `self_protected_table` defaults to `original_table`."""
        return {name: self._run_attack(name, folds, self_protected_table) for name in WHITE_BOX_ATTACKS}

    def attack_audio(self, released_table: pd.DataFrame) -> dict[str, tuple[Estimate, ...]]:
        """Attack the paper's feature vector in `released_table`, which is extracted from released audio.

        Attacks that require an encoder use one that the attacker trains to identify speakers.
        """
        speaker_ids = self.trials.speaker_ids
        masks, identity_protector = self.held_out_masks, Protector.build_identity(get_paper_columns(released_table))
        encoder_folds = cross_fit_protectors(
            _SPEAKER_ENCODER_METHOD, released_table, speaker_ids, masks, self.runner, self.seed
        )
        identity_folds = build_shared_folds(masks, identity_protector, identity_protector.encode_table(released_table))
        return {
            name: self._run_attack(
                name, encoder_folds if attack in _ATTACKS_REQUIRING_ENCODER else identity_folds, released_table
            )
            for name, attack in WHITE_BOX_ATTACKS.items()
        }

    def build_privacy_table(
        self, estimates: dict[str, tuple[Estimate, ...]], control: dict[str, tuple[Estimate, ...]]
    ) -> pd.DataFrame:
        """Return three privacy rows per attack: success rate, privacy preserved and diagnostic stability.

        `control` is the result of `attack_audio(original_table)`, and fills the `original` column.
        """
        chance_rate, rows = self.chance_rate, []
        for name, (success, stability) in estimates.items():
            control_success, control_stability = (estimate.value for estimate in control[name])
            privacy_preserved = (1 - success.value, 1 - success.high, 1 - success.low)
            rows += [
                (name, "success_rate", control_success, *success, chance_rate, ""),
                (name, "privacy_preserved", 1 - control_success, *privacy_preserved, 1 - chance_rate, ""),
                (name, "diagnostic_stability", control_stability, *stability, np.nan, ""),
            ]
        return pd.DataFrame(rows, columns=PRIVACY_COLUMNS)

    def _run_attack(
        self, name: str, folds: Sequence[Fold], self_protected_table: pd.DataFrame | None
    ) -> tuple[Estimate, ...]:
        speaker_ids, has_genuine_trial = self.trials.speaker_ids, self.trials.genuine_mask.any(axis=1)
        visit_parity = compute_visit_indices(self.trials) % 2
        group_ids = 2 * speaker_ids + visit_parity

        def evaluate_fold(fold: Fold) -> BoolArray:
            """Return a `(prediction, 2, recording)` mask: correct speaker, and unchanged diagnosis.

            Recordings outside `fold.held_out_mask` are False.
            """
            attack_inputs = WhiteBoxInputs(
                fold,
                self.original_table,
                self.original_table if self_protected_table is None else self_protected_table,
                group_ids,
            )
            predict_diagnosis, original_inputs = (
                self._fit_diagnosis_classifier(fold),
                fold.protector.prepare_inputs(self.original_table),
            )
            trial_mask, outcomes = (
                (fold.held_out_mask & has_genuine_trial)[:, None] & (visit_parity[:, None] != visit_parity),
                [],
            )
            for prediction in WHITE_BOX_ATTACKS[name](attack_inputs):
                scores = np.where(trial_mask, prediction.scores, np.nan)
                reconstruction = (
                    original_inputs[np.nanargmax(scores, axis=0)]
                    if prediction.reconstruction is None
                    else prediction.reconstruction
                )
                outcomes.append(
                    [
                        identify_speakers(scores, speaker_ids) == speaker_ids,
                        predict_diagnosis(reconstruction) == predict_diagnosis(original_inputs),
                    ]
                )
            return np.array(outcomes) & fold.held_out_mask

        merged_outcomes = np.any(self.runner.map(evaluate_fold, folds, f"White-box attack: {name}"), axis=0)[
            :, :, has_genuine_trial
        ]
        # The attacker is scored by its best matching rule.
        correct_mask, stable_mask = merged_outcomes[
            (merged_outcomes[:, 0] @ compute_speaker_weights(speaker_ids[has_genuine_trial])).argmax()
        ]
        stability = (
            estimate_clustered_rate(stable_mask, speaker_ids[has_genuine_trial])
            if self.labelled_table
            else Estimate(np.nan, np.nan, np.nan)
        )
        return estimate_clustered_rate(correct_mask, speaker_ids[has_genuine_trial]), stability

    def _fit_diagnosis_classifier(self, fold: Fold) -> Callable[[FeatureMatrix], BoolArray]:
        if self.labelled_table is None:
            return lambda inputs: np.zeros(len(inputs), dtype=bool)
        table, positive_mask = self.labelled_table
        training_inputs = fold.protector.prepare_inputs(table)[~fold.held_out_mask]
        scaler = Scaler.fit(training_inputs)
        model = build_logistic_regression(0.1).fit(scaler(training_inputs), positive_mask[~fold.held_out_mask])
        return lambda inputs: model.predict(scaler(inputs))


def identify_speakers(scores: ScoreMatrix, speaker_ids: IndexArray) -> IndexArray:
    """Return, for each column of `(enrolment, test)` `scores`, the enrolled speaker with the highest mean score."""
    return np.asarray(pd.DataFrame(scores).groupby(speaker_ids).mean().idxmax(), dtype=np.intp)


def run_audio_white_box_attacks(
    original: SpeakerFeatures,
    released: SpeakerFeatures,
    trials: Trials,
    labels: Sequence[str | None],
    runner: Runner,
    seed: int,
) -> pd.DataFrame:
    """Return the privacy rows of the four white-box attacks on an audio release.

    The table is empty if fewer than `MIN_SPEAKER_COUNT` speakers have a genuine trial. Diagnostic stability is omitted
    unless `labels` is complete and has two classes with enough speakers.
    """
    if trials.target_speaker_count < MIN_SPEAKER_COUNT:
        return pd.DataFrame(columns=PRIVACY_COLUMNS).astype(dict.fromkeys(PRIVACY_COLUMNS[2:-1], float))
    table, positive_mask = build_feature_table(original), np.array([label == labels[0] for label in labels])
    has_binary_labels = (
        len(set(labels)) == 2 and all(labels) and has_enough_speakers_per_class(positive_mask, trials.speaker_ids)
    )
    evaluator = WhiteBoxEvaluator(table, trials, (table, positive_mask) if has_binary_labels else None, runner, seed)
    return evaluator.build_privacy_table(
        evaluator.attack_audio(build_feature_table(released)), evaluator.attack_audio(table)
    ).dropna(subset="protected")
