"""Time the fitting of one fold's probes against `GridSearchCV`."""

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ausculta.detect.linear_models import INVERSE_PENALTIES, RIDGE_PENALTIES
from ausculta.detect.probes import fit_probe
from ausculta.stats.logistic import build_logistic_regression
from ausculta.stats.splits import assign_speaker_folds
from benchmarks.timing import measure_on_all_cores


def benchmark_probes(context, row_count, feature_count):
    """Time one logistic and three ridge probes on random features of shape `(row_count, feature_count)`."""
    runner = context.runner
    rng = np.random.default_rng(0)
    latent = rng.standard_normal((row_count, 20))
    features = latent @ rng.standard_normal((20, feature_count)) + rng.standard_normal((row_count, feature_count))
    positive_mask, speaker_ids = latent[:, 0] + 0.5 * rng.standard_normal(row_count) > 0, np.arange(row_count)
    targets = {name: latent[:, index] + 0.5 * rng.standard_normal(row_count) for index, name in enumerate("abc", 1)}
    folds = PredefinedSplit(assign_speaker_folds(speaker_ids, positive_mask, seed=0))

    def run_grid_search(model, grid, scoring, target):
        return GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=folds, scoring=scoring).fit(
            features, target
        )

    def fit_baseline():
        for values in targets.values():
            run_grid_search(Ridge(), {"ridge__alpha": RIDGE_PENALTIES}, "neg_mean_squared_error", values)
        models = [build_logistic_regression(inverse_penalty) for inverse_penalty in INVERSE_PENALTIES]
        return run_grid_search(models[0], {"logisticregression": models}, "neg_log_loss", positive_mask)

    (baseline_seconds, expected), (ausculta_seconds, actual) = (
        min((measure_on_all_cores(runner, fit) for _ in range(3)), key=lambda pair: pair[0])
        for fit in (fit_baseline, lambda: fit_probe(features[None], positive_mask, speaker_ids, targets, seed=0))
    )
    agreement = np.mean((actual.classifier(features) > 0) == expected.predict(features))
    title = f"Probes for four targets, {row_count} x {feature_count}"
    context.report_comparison(
        title,
        baseline_seconds,
        ausculta_seconds,
        f"{agreement:.0%} the same decisions",
        outputs_match=agreement >= 0.995,
    )


def run_benchmark(context):
    """Time the probes for a small and a large cohort."""
    benchmark_probes(context, 30, 768)
    benchmark_probes(context, 133, 1024)
