import numpy as np
import pytest

from ausculta.audit.agreement import compute_concordance
from ausculta.audit.null_distribution import (
    NullDistribution,
    compute_magnitude_knots,
    estimate_null_by_sampling,
    interpolate_between_knots,
)
from ausculta.audit.steering import compute_steering_direction, select_steering_layer


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("recording_count", [1, 7, 160])
def test_sampled_null_matches_exhaustive_null_with_fewer_evaluations(seed, recording_count):
    rng = np.random.default_rng(seed)
    # Standard deviations measured on real speech: direction effect, recording effect, and their interaction.
    all_cosines = 0.4 + rng.standard_normal(100) + 0.6 * rng.standard_normal((recording_count, 1, 1))
    all_cosines = (
        all_cosines
        + 0.85 * rng.standard_normal((recording_count, 1, 100))
        + 0.1 * rng.standard_normal((recording_count, 3, 100))
    )
    evaluation_counts = []

    def compute_cosines(row_indices, direction_indices):
        evaluation_counts.append(len(row_indices) * len(direction_indices))
        return all_cosines[row_indices][:, :, direction_indices]

    actual, expected = (
        estimate_null_by_sampling(compute_cosines, np.arange(recording_count), 100),
        NullDistribution.from_cosines(all_cosines.mean(axis=0)),
    )
    assert np.abs(np.array(actual) - np.array(expected)).max() < 0.25 * expected.std.min()
    assert sum(evaluation_counts) < 0.3 * 160 * 100


def test_knots_span_magnitudes_and_interpolate_smooth_curve():
    magnitudes = np.array([0.4, 0.9, 2.2, 3.5])
    knots = compute_magnitude_knots(magnitudes)
    assert knots == pytest.approx([0.4, 1.183, 3.5], abs=1e-3)
    assert interpolate_between_knots(knots, np.tanh(knots / 4), magnitudes) == pytest.approx(
        np.tanh(magnitudes / 4), abs=0.02
    )


def test_knots_are_strictly_increasing_for_zero_magnitudes():
    assert (np.diff(compute_magnitude_knots(np.zeros(3))) > 0).all()


def test_steering_direction_is_unit_mean_and_rho_is_median_projection():
    direction, rho = compute_steering_direction(np.array([[3.0, 4], [6, 8], [30, 40]]))
    assert (*direction, rho) == pytest.approx((0.6, 0.8, 10))


def test_steering_layer_is_below_last_layer_if_possible():
    assert select_steering_layer({0: 0.2, 1: 0.2, 2: 0.1, 3: 0.9}, 3) == 1
    assert select_steering_layer({0: 0.2}, 0) == 0


def test_concordance_penalises_constant_offset():
    values = np.array([1.0, 2, 3])
    assert compute_concordance(values, values) == pytest.approx(1)
    assert compute_concordance(values, values + 1) == pytest.approx(4 / 7)
