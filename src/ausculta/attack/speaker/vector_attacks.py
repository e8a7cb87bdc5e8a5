"""Speaker verification attacks on released feature vectors."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.linear_model import Ridge

from ausculta.attack.folds import Fold
from ausculta.attack.speaker.scoring import compute_cosine_scores, compute_distance_scores, compute_plda_scores
from ausculta.attack.speaker.trials import Trials
from ausculta.attack.speaker.verification import (
    POOLING_ATTACKER,
    PRIVACY_COLUMNS,
    SVM_ATTACKER,
    compute_f1_per_speaker,
    compute_visit_indices,
    select_best_feature_set,
)
from ausculta.core.types import BoolArray, FeatureMatrix, ScoreMatrix
from ausculta.protect.features.inputs import get_paper_columns
from ausculta.protect.features.protector import Protector
from ausculta.stats.intervals import Estimate, bootstrap_mean
from ausculta.stats.scaler import Scaler

VECTOR_ATTACKER_DESCRIPTIONS = {
    "lazy-informed": "Has other released vectors of each speaker, and scores by cosine or distance.",
    "informed": "Also trains a PLDA back end on the released vectors of other speakers.",
    "white-box": "Also has the protector, and enrols each speaker from other, unprotected speech without the noise.",
}

AttackEstimates = dict[str, tuple[str, Estimate]]
"""Each attacker's best scoring method and its estimate: the speaker F1 for the SVM, and otherwise the EER."""


def compute_untrained_scores(enrolment_vectors: FeatureMatrix, test_vectors: FeatureMatrix) -> dict[str, ScoreMatrix]:
    """Return the `(enrolment, test)` scores of each back end that requires no training, by name."""
    return {
        "cosine": compute_cosine_scores(enrolment_vectors, test_vectors),
        "cosine in standard units": compute_cosine_scores(
            *(Scaler.fit(side)(side) for side in (enrolment_vectors, test_vectors))
        ),
        "distance": compute_distance_scores(enrolment_vectors, test_vectors),
    }


def run_vector_attacks(folds: Sequence[Fold], table: pd.DataFrame, trials: Trials, seed: int) -> AttackEstimates:
    """Run each attacker on the released vectors of `folds`. `table` is the input of their protectors."""
    speaker_ids = trials.speaker_ids

    def compute_trained_scores(enrolment_vectors: FeatureMatrix, test_vectors: FeatureMatrix) -> dict[str, ScoreMatrix]:
        return {
            "PLDA": compute_plda_scores(enrolment_vectors, test_vectors, speaker_ids, seed=seed),
            "PLDA on ranks": compute_plda_scores(
                compute_normal_scores(enrolment_vectors), compute_normal_scores(test_vectors), speaker_ids, seed=seed
            ),
        }

    def compute_white_box_scores(fold: Fold) -> dict[str, ScoreMatrix]:
        sides = [
            vectors[:, fold.protector.informative_mask]
            for vectors in (fold.protector.encode_table(table), fold.released)
        ]
        return compute_untrained_scores(*sides) | {
            "PLDA": compute_plda_scores(sides[0], sides[1], speaker_ids, seed=seed)
        }

    scores = {
        "lazy-informed": _score_held_out_trials(
            folds,
            lambda fold: compute_untrained_scores(_select_informative_columns(fold), _select_informative_columns(fold)),
        ),
        "informed": _score_held_out_trials(
            folds,
            lambda fold: compute_trained_scores(_select_informative_columns(fold), _select_informative_columns(fold)),
        ),
        "white-box": _score_held_out_trials(folds, compute_white_box_scores),
    }
    estimates = {
        name: select_best_feature_set(attacker_scores, trials, seed) for name, attacker_scores in scores.items()
    }
    return estimates | {SVM_ATTACKER: ("released vector", _estimate_held_out_speaker_f1(folds, trials, seed))}


def run_unprotected_control(table: pd.DataFrame, trials: Trials, seed: int) -> AttackEstimates:
    """Run the same attackers on the paper's feature vector in `table`, without protection."""
    identity_protector = Protector.build_identity(get_paper_columns(table))
    return run_vector_attacks(
        [Fold(np.ones(len(table), dtype=bool), identity_protector, identity_protector.encode_table(table))],
        table,
        trials,
        seed,
    )


def build_vector_privacy_table(estimates: AttackEstimates, control: AttackEstimates, trials: Trials) -> pd.DataFrame:
    """Return one privacy row per attacker, with `control` in the `original` column."""
    rows = [
        (
            name,
            "speaker_f1" if name == SVM_ATTACKER else "eer",
            control[name][1].value,
            *estimate,
            chance_rate,
            scoring_method,
        )
        for name, (scoring_method, estimate) in estimates.items()
        for chance_rate in [1 / trials.target_speaker_count if name == SVM_ATTACKER else 0.5]
    ]
    return pd.DataFrame(rows, columns=PRIVACY_COLUMNS)


def fit_surrogate_protector(table: pd.DataFrame, released: FeatureMatrix, train_mask: BoolArray) -> Protector:
    """Fit a linear protector from `table` to `released` on the rows of `train_mask`, by ridge regression.

    An attacker without the real protector uses it instead. Its noise is the standard deviation of the residuals.
    """
    scaler, output_scaler = Scaler.fit(table[train_mask].to_numpy()), Scaler.fit(released[train_mask])
    inputs, outputs = (
        scaler(table[train_mask].to_numpy()),
        output_scaler.subtract_mean(released[train_mask]) + output_scaler.mean,
    )
    ridge = Ridge(alpha=0.1 * inputs.shape[1]).fit(inputs, outputs)
    weight = ridge.coef_.reshape(outputs.shape[1], -1).T
    noise_std = (outputs - inputs @ weight - ridge.intercept_).std(axis=0)
    identity_protector = Protector.build_identity(list(table.columns))
    shuffled_mask = np.zeros(len(noise_std), dtype=bool)
    return replace(
        identity_protector,
        noise=noise_std,
        shuffled_mask=shuffled_mask,
        scaler=scaler,
        encoder=((weight, ridge.intercept_),),
    )


def _score_held_out_trials(
    folds: Sequence[Fold], score_fold: Callable[[Fold], dict[str, ScoreMatrix]]
) -> dict[str, ScoreMatrix]:
    """Score each trial in the fold that holds out both speakers. Trials that span two protectors are NaN."""
    if all(fold.protector is folds[0].protector for fold in folds):
        return score_fold(folds[0])
    held_out_scores: dict[str, ScoreMatrix] = {}
    for fold in folds:
        block = np.ix_(fold.held_out_mask, fold.held_out_mask)
        for scoring_method, scores in score_fold(fold).items():
            z_scores = (scores - scores.mean()) / max(scores.std(), 1e-12)
            held_out_scores.setdefault(scoring_method, np.full_like(scores, np.nan))[block] = z_scores[block]
    return held_out_scores


def _estimate_held_out_speaker_f1(folds: Sequence[Fold], trials: Trials, seed: int) -> Estimate:
    """Estimate the SVM's macro F1 over all speakers, scoring each in the fold that holds that speaker out."""
    is_shared = all(fold.released is folds[0].released for fold in folds)
    fold_f1_scores = []
    for fold in folds[:1] if is_shared else folds:
        vectors = _select_informative_columns(fold)
        speaker_f1 = compute_f1_per_speaker(vectors, vectors, trials)
        fold_f1_scores.append(
            speaker_f1 if is_shared else speaker_f1[speaker_f1.index.isin(trials.speaker_ids[fold.held_out_mask])]
        )
    return bootstrap_mean(pd.concat(fold_f1_scores).to_numpy(), seed)


def _select_informative_columns(fold: Fold) -> FeatureMatrix:
    return fold.released[:, fold.protector.informative_mask]


def compute_normal_scores(vectors: FeatureMatrix) -> FeatureMatrix:
    """Replace each value by the standard normal quantile of its rank within its column."""
    return ndtri(pd.DataFrame(vectors).rank().to_numpy() / (len(vectors) + 1))


def run_pooled_vector_attack(
    folds: Sequence[Fold], original_table: pd.DataFrame, self_protected_table: pd.DataFrame, trials: Trials, seed: int
) -> pd.DataFrame:
    """Return the privacy row of the strongest attacker after averaging each speaker's vectors by visit parity."""
    group_keys, first_indices, group_ids = np.unique(
        np.c_[trials.speaker_ids, compute_visit_indices(trials) % 2], axis=0, return_index=True, return_inverse=True
    )
    pooled_trials = Trials(group_keys[:, 0], group_keys[:, 1])
    # Folds that share one array must still share it, because `run_vector_attacks` then scores it only once.
    pooled_vectors = {
        id(fold.released): pd.DataFrame(fold.released).groupby(group_ids).mean().to_numpy() for fold in folds
    }
    pooled_folds = [
        Fold(fold.held_out_mask[first_indices], fold.protector, pooled_vectors[id(fold.released)]) for fold in folds
    ]
    estimates = run_vector_attacks(pooled_folds, self_protected_table.groupby(group_ids).mean(), pooled_trials, seed)
    privacy = build_vector_privacy_table(
        estimates, run_unprotected_control(original_table.groupby(group_ids).mean(), pooled_trials, seed), pooled_trials
    )
    privacy = privacy[privacy["metric"] == "eer"]
    return privacy.nsmallest(1, "protected").assign(attacker=POOLING_ATTACKER, original=privacy["original"].min())
