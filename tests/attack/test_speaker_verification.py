import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ausculta.attack.speaker.base import AttackInputs
from ausculta.attack.speaker.scoring import compute_cosine_scores, compute_plda_scores, fuse_scores
from ausculta.attack.speaker.trials import Trials, estimate_eer
from ausculta.attack.speaker.verification import (
    compute_eer_by_duration,
    estimate_speaker_f1,
    run_verification_attacks,
    select_verification_rows,
)
from ausculta.attack.utility.detection import compute_audio_detection
from ausculta.attack.utility.simulated_effect import apply_timing_effect, sample_simulated_labels
from ausculta.attack.verdict import decide_content_verdict, decide_speaker_verdict
from ausculta.features.voices import PAUSE_FEATURES, PRESERVED_FEATURES, SPEAKER_EMBEDDING
from ausculta.stats.logistic import build_logistic_for_dimensions
from ausculta.stats.splits import assign_speaker_folds
from tests.voices import measure_prosody, synthesise_tones

SPEAKER_IDS = np.repeat(np.arange(24), 4)
TRIALS = Trials.from_speakers(SPEAKER_IDS)


def generate_vectors(speaker_scale, dimension_count=8, seed=0):
    rng = np.random.default_rng(seed)
    return speaker_scale * rng.normal(size=(24, dimension_count))[SPEAKER_IDS] + rng.normal(
        size=(len(SPEAKER_IDS), dimension_count)
    )


def generate_feature_sets(speaker_scale, seed=0):
    return {
        SPEAKER_EMBEDDING: generate_vectors(speaker_scale, 16, seed),
        PRESERVED_FEATURES: generate_vectors(speaker_scale / 4, 3, seed),
        PAUSE_FEATURES: generate_vectors(0, 5, seed),
    }


def compute_eer(scores):
    return estimate_eer(scores, TRIALS, resample_count=0).value


@pytest.mark.parametrize("separation", [0, 1, 3, -3])
def test_eer_matches_gaussian_closed_form_for_either_sign(separation):
    scores = np.random.default_rng(0).normal(size=(96, 96)) + separation * TRIALS.genuine_mask
    actual = estimate_eer(scores, TRIALS)
    assert actual.value == pytest.approx(norm.cdf(-abs(separation) / 2), abs=0.03)
    assert actual.low < actual.value <= actual.high <= 0.5


def test_constant_scores_give_chance_eer():
    assert compute_eer(np.zeros((96, 96))) == 0.5


def test_genuine_trials_pair_different_visits():
    trials = Trials.from_speakers(SPEAKER_IDS, np.tile(["a", "a", "b", "b"], 24))
    assert trials.genuine_mask[:4, :4].tolist() == [[0, 0, 1, 1]] * 2 + [[1, 1, 0, 0]] * 2


def test_single_visit_trials_pair_distinct_recordings():
    assert Trials.from_speakers(SPEAKER_IDS, ["a"] * 96).genuine_mask.sum() == 24 * 4 * 3


def test_plda_outperforms_cosine_with_high_variance_nuisance_dimensions():
    vectors = np.c_[generate_vectors(3, 4), 30 * generate_vectors(0, 6, seed=1)]
    assert compute_eer(compute_cosine_scores(vectors, vectors)) > 0.4
    assert compute_eer(compute_plda_scores(vectors, vectors, SPEAKER_IDS, seed=0)) < 0.1


def test_plda_is_at_chance_on_noise():
    noise = generate_vectors(0, 200)
    scores = compute_plda_scores(noise, noise, SPEAKER_IDS, seed=0)
    assert np.isfinite(scores).all()
    assert compute_eer(scores) > 0.45


def test_fusion_combines_only_informative_scores():
    scores = np.random.default_rng(0).normal(size=(6, 96, 96))
    scores[:2] += 1.5 * TRIALS.genuine_mask
    assert compute_eer(fuse_scores(list(scores), TRIALS, seed=0)) == pytest.approx(
        norm.cdf(-1.5 * 2**0.5 / 2), abs=0.03
    )
    assert compute_eer(fuse_scores(list(scores[2:]), TRIALS, seed=0)) > 0.45


def test_svm_identifies_speakers_with_speaker_effect():
    assert estimate_speaker_f1(generate_vectors(3), generate_vectors(3), TRIALS, seed=0).value > 0.85


def test_svm_is_near_chance_without_speaker_effect():
    assert estimate_speaker_f1(generate_vectors(0), generate_vectors(0), TRIALS, seed=0).value < 0.12


def test_fixed_rotation_defeats_only_ignorant_attacker():
    original = generate_feature_sets(2)
    rotated = {
        feature_set: matrix @ np.linalg.qr(generate_vectors(0, matrix.shape[1], 5)[: matrix.shape[1]])[0]
        for feature_set, matrix in original.items()
    }
    eer_rows = select_verification_rows(run_verification_attacks(AttackInputs(original, rotated, rotated, TRIALS)))
    actual = eer_rows.set_index("attacker")["protected"]
    assert actual["ignorant"] > 0.3 > 0.05 > actual["lazy-informed"]
    assert decide_speaker_verdict(eer_rows, 24).level == "exposed"


def test_pooling_lowers_eer():
    feature_sets = generate_feature_sets(0.6)
    inputs = AttackInputs(feature_sets, feature_sets, feature_sets, TRIALS)
    eer_curve = compute_eer_by_duration(inputs, np.full(96, 10.0), run_verification_attacks(inputs))
    assert eer_curve["seconds"].tolist() == [10, 20]
    assert eer_curve["protected"][1] < eer_curve["protected"][0] - 0.04


@pytest.mark.parametrize(
    ("original", "protected", "ci_low", "speaker_count", "expected_level"),
    [
        (0.03, 0.45, 0.41, 40, "hidden"),
        (0.03, 0.45, 0.2, 40, "partly hidden"),
        (0.03, 0.28, 0.25, 40, "partly hidden"),
        (0.03, 0.1, 0.05, 40, "exposed"),
        (0.22, 0.23, 0.2, 40, "exposed"),
        (0.46, 0.49, 0.45, 40, "no verdict"),
        (0.03, 0.45, 0.41, 3, "no verdict"),
    ],
)
def test_speaker_verdict_follows_eer_thresholds(original, protected, ci_low, speaker_count, expected_level):
    row = {"attacker": "a", "original": original, "protected": protected, "ci_low": ci_low, "ci_high": protected + 0.01}
    assert decide_speaker_verdict(pd.DataFrame([row | {"metric": "eer"}]), speaker_count).level == expected_level


@pytest.mark.parametrize(
    ("original", "leaks", "expected_level"),
    [(0.9, True, "exposed"), (0.9, False, "hidden"), (0.02, False, "no verdict")],
)
def test_content_verdict_follows_leakage_and_control(original, leaks, expected_level):
    row = {"attacker": "a", "metric": "content_words_recovered", "original": original, "leaks": leaks}
    table = pd.DataFrame([row | dict.fromkeys(["protected", "ci_low", "ci_high", "chance"], 0.01)])
    assert decide_content_verdict(table).level == expected_level


def test_detection_matches_scikit_learn_with_speaker_grouped_folds():
    positive_mask = SPEAKER_IDS % 2 == 0
    # The second feature set identifies the speaker, so a split by recording would leak the label.
    features = generate_vectors(0) + positive_mask[:, None], generate_vectors(5, 40)
    original_auc, protected_auc, *_ = compute_audio_detection(
        features, features, positive_mask[None], SPEAKER_IDS, seed=0
    )
    model = make_pipeline(StandardScaler(), build_logistic_for_dimensions(features[0].shape[1]))
    folds = PredefinedSplit(assign_speaker_folds(SPEAKER_IDS, positive_mask, seed=0))
    expected_scores = cross_val_predict(model, features[0], positive_mask, cv=folds, method="decision_function")
    assert original_auc == pytest.approx(roc_auc_score(positive_mask, expected_scores))
    assert original_auc > 0.9 > 0.75 > protected_auc


def test_simulated_effect_is_detected_only_where_present():
    vectors = generate_vectors(0.3, 3)
    original_auc, protected_auc, *_ = compute_audio_detection(
        (vectors, vectors), (vectors + 1, vectors), sample_simulated_labels(SPEAKER_IDS, 0), SPEAKER_IDS, seed=0
    )
    assert original_auc > 0.8
    assert protected_auc == pytest.approx(0.5, abs=0.1)


def test_timing_effect_lengthens_pauses_and_phrases_at_constant_f0():
    actual = measure_prosody(apply_timing_effect(synthesise_tones((1, 150), (0.6, 0), (1, 150)), 1.5, 0.8))
    expected = {"longest_pause_s": 0.9 / 0.8, "mean_phrase_s": 1 / 0.8, "mean_f0_hz": 150}
    assert {name: actual[name] for name in expected} == pytest.approx(expected, rel=0.05)
