import numpy as np
import pytest
from sklearn import metrics

from ausculta.attack.folds import Fold, build_held_out_masks, build_shared_folds, cross_fit_protectors
from ausculta.attack.speaker.identification import WhiteBoxEvaluator
from ausculta.attack.speaker.trials import Trials
from ausculta.attack.speaker.vector_attacks import fit_surrogate_protector, run_unprotected_control, run_vector_attacks
from ausculta.attack.speaker.white_box_attacks import WHITE_BOX_ATTACKS, invert_encoder
from ausculta.attack.utility.classifiers import CLASSIFIERS, LOGISTIC_REGRESSION, compute_detection_metrics
from ausculta.attack.utility.detection import DetectionEvaluator
from ausculta.attack.utility.preserved_measures import decode_measures
from ausculta.attack.utility.simulated_effect import sample_simulated_labels
from ausculta.protect.features.inputs import get_paper_columns
from ausculta.protect.features.pipeline import create_feature_protection
from ausculta.protect.features.protector import Protector, apply_layers
from tests.vectors import generate_feature_cohort

TABLE, SPEAKER_IDS = generate_feature_cohort()
TRIALS = Trials.from_speakers(SPEAKER_IDS)
HELD_OUT_MASKS = build_held_out_masks(SPEAKER_IDS, None, 0)
CHANCE_RATE = 1 / 30
IDENTITY_PROTECTOR = Protector.build_identity(get_paper_columns(TABLE))


def fit_folds(name, runner, **settings):
    return cross_fit_protectors(
        create_feature_protection(name, settings), TABLE, SPEAKER_IDS, HELD_OUT_MASKS, runner, 0
    )


def test_white_box_attacks_succeed_on_unprotected_features(runner):
    evaluator = WhiteBoxEvaluator(TABLE, TRIALS, (TABLE, TABLE["speaker_0"].to_numpy() > 0), runner, 0)
    for estimates in (
        evaluator.attack_audio(TABLE),
        evaluator.attack_features(
            build_shared_folds(evaluator.held_out_masks, IDENTITY_PROTECTOR, IDENTITY_PROTECTOR.encode_table(TABLE))
        ),
    ):
        assert list(estimates) == list(WHITE_BOX_ATTACKS)
        assert all(
            success.value >= 10 * evaluator.chance_rate and stability.value > 0.7
            for success, stability in estimates.values()
        )


def test_white_box_attacks_are_at_chance_on_unlabelled_random_vectors(runner):
    table, speaker_ids = generate_feature_cohort(speaker_count=100, recordings_per_speaker=2)
    evaluator = WhiteBoxEvaluator(table, Trials.from_speakers(speaker_ids), None, runner, 0)
    rng, success_rates = np.random.default_rng(0), []
    for released in rng.normal(size=(3, 200, 8)):
        estimates = evaluator.attack_features(
            [Fold(mask, fit_surrogate_protector(table, released, ~mask), released) for mask in evaluator.held_out_masks]
        )
        success_rates += [success.value for success, _ in estimates.values()]
        assert all(np.isnan(stability.value) for _, stability in estimates.values())
    assert evaluator.chance_rate == pytest.approx(1 / 50)
    assert np.mean(success_rates) < 2 * evaluator.chance_rate  # The maximum over matching rules is biased upward.


def test_attackers_are_at_chance_on_speaker_independent_vectors(runner):
    folds = fit_folds("timing", runner)
    estimates, control = run_vector_attacks(folds, TABLE, TRIALS, 0), run_unprotected_control(TABLE, TRIALS, 0)
    assert estimates.pop("svm")[1].value < 3 * CHANCE_RATE < 0.9 < control.pop("svm")[1].value
    assert all(estimate.value > 0.42 for _, estimate in estimates.values())
    assert all(estimate.value < 0.05 for _, estimate in control.values())


def test_only_released_measures_are_decoded(runner):
    folds = fit_folds("timing", runner)
    correlations = decode_measures(folds, TABLE[["pause_share", "log_f0_sd"]]).corrwith(TABLE)
    assert correlations["pause_share"] > 0.9 > 0.2 > correlations["log_f0_sd"]


def test_informed_attacker_defeats_adversarial_protection(runner):
    estimates = run_vector_attacks(fit_folds("adversarial", runner, epochs=10, dimensions=32), TABLE, TRIALS, 0)
    assert estimates["informed"][1].value < 0.3
    assert estimates["svm"][1].value > 5 * CHANCE_RATE


def test_protector_is_fitted_without_held_out_speakers(runner):
    for fold in fit_folds("adversarial", runner, epochs=1, noise=0):
        assert set(SPEAKER_IDS[fold.held_out_mask]).isdisjoint(SPEAKER_IDS[~fold.held_out_mask])
        assert fold.protector.scaler.mean == pytest.approx(
            IDENTITY_PROTECTOR.prepare_inputs(TABLE)[~fold.held_out_mask].mean(axis=0)
        )


def test_inversion_recovers_input_of_injective_encoder():
    rng = np.random.default_rng(0)
    encoder = ((rng.normal(size=(5, 40)), np.zeros(40)), (rng.normal(size=(40, 20)), np.zeros(20)))
    protector, inputs = (
        Protector(tuple("abcde"), np.zeros(20), np.zeros(20, bool), None, encoder),
        rng.normal(size=(50, 5)),
    )
    assert np.median(np.abs(invert_encoder(protector, apply_layers(encoder, inputs)) - inputs)) < 0.05


def test_surrogate_protector_identifies_speakers(runner):
    released = IDENTITY_PROTECTOR.encode_table(TABLE) @ np.random.default_rng(0).normal(size=(28, 12))
    evaluator = WhiteBoxEvaluator(TABLE, TRIALS, None, runner, 0)
    estimates = evaluator.attack_features(
        [Fold(mask, fit_surrogate_protector(TABLE, released, ~mask), released) for mask in evaluator.held_out_masks]
    )
    assert all(success.value >= 5 * evaluator.chance_rate for success, _ in estimates.values())


@pytest.mark.parametrize("use_macro_average", [False, True])
def test_detection_metrics_match_scikit_learn(use_macro_average):
    rng = np.random.default_rng(0)
    positive_mask = rng.random(80) < 0.3
    margins, average = positive_mask + rng.normal(-0.4, 1, 80), "macro" if use_macro_average else "binary"
    expected = [
        metrics.f1_score(positive_mask, margins > 0, average="macro"),
        metrics.roc_auc_score(positive_mask, margins),
        metrics.precision_score(positive_mask, margins > 0, average=average),
        metrics.recall_score(positive_mask, margins > 0, average=average),
    ]
    assert compute_detection_metrics(
        positive_mask[None], margins[None], use_macro_average=use_macro_average
    ) == pytest.approx(expected)


@pytest.fixture
def compute_auc(runner):
    label_draws = sample_simulated_labels(SPEAKER_IDS, 0)[:1]
    table = TABLE.assign(pause_share=TABLE["pause_share"] + 0.4 * label_draws[0])
    detection = DetectionEvaluator(table, None, label_draws, SPEAKER_IDS, runner, 0)

    def evaluate_classifier(columns, classifier):
        protector = Protector.build_identity(columns)
        margins = detection.compute_margins(
            classifier, build_shared_folds(detection.held_out_masks, protector, protector.encode_table(table)), None
        )
        return compute_detection_metrics(label_draws, margins)[1]

    return evaluate_classifier


def test_all_seven_classifiers_detect_simulated_effect(compute_auc):
    for module in ("xgboost", "lightgbm"):
        pytest.importorskip(module)
    assert len(CLASSIFIERS) == 7
    assert all(compute_auc(["pause_share", "log_f0_sd"], name) > 0.9 for name in CLASSIFIERS)


def test_classifier_cannot_infer_labels_from_speaker_identity(compute_auc):
    assert compute_auc(get_paper_columns(TABLE), "SVM (RBF)") < 0.7  # A split by recording would give 1.


def test_auc_drop_is_large_only_if_protection_removes_effect(runner):
    slowed_table = TABLE.assign(pause_share=TABLE["pause_share"] + 0.15)
    detection = DetectionEvaluator(
        TABLE, slowed_table, sample_simulated_labels(SPEAKER_IDS, 0)[:4], SPEAKER_IDS, runner, 0
    )
    timing_metrics, shuffled_metrics = (
        detection.evaluate_vectors(folds, slowed_table, [LOGISTIC_REGRESSION]).set_index("metric")["value"]
        for folds in (fit_folds("timing", runner), fit_folds("shuffle-random", runner, keep=0))
    )
    assert timing_metrics["auc"] > 0.75 and timing_metrics["auc_drop"] < 0.03
    assert shuffled_metrics["auc"] == pytest.approx(0.5, abs=0.1) and shuffled_metrics["auc_drop"] > 0.2
