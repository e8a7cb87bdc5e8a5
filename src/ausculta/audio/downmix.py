"""The weights that mix the channels of all tracks to mono without dropping or cancelling a speaker."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, product

import numpy as np

from ausculta.core.types import BoolArray, Float32Array, Float64Array

_WINDOW_SAMPLE_COUNT = 4_000
_MIN_WINDOW_COUNT = 2  # 0.5 s, which excludes clicks.
_INACTIVE_CHANNEL_POWER_RATIO = 1e-3
_CROSSTALK_POWER_RATIO = 0.03
_ACTIVE_POWER_RATIO = 10  # Relative to the noise floor.
_MIN_ACTIVE_POWER = 1e-8  # -80 dBFS
_CANCELLED_POWER_RATIO = 0.03
_MIN_CANCELLED_FRACTION = 0.02  # Spaced microphones are in antiphase for an occasional vowel.


def compute_window_covariances(block: Float32Array) -> Float64Array:
    """Return the channel covariances of a (time, channel) block in consecutive windows: (window, channel, channel)."""
    # A DC offset would count as signal in an inactive channel.
    centred = block.T.astype(np.float64, order="C")
    centred -= centred.mean(axis=1, keepdims=True)
    if remainder := -len(block) % _WINDOW_SAMPLE_COUNT:
        centred = np.pad(centred, ((0, 0), (0, remainder)))
    windows = centred.reshape(len(centred), -1, _WINDOW_SAMPLE_COUNT).transpose(1, 0, 2)
    return np.vecdot(windows[:, :, None], windows[:, None]) / _WINDOW_SAMPLE_COUNT


def compute_downmix_weights(covariances: Float64Array, track_channel_counts: Sequence[int]) -> Float32Array:
    """Return one weight per channel. The channels of a track are averaged, and tracks are summed.

    Args:
        covariances: Shaped (window, channel, channel), from `compute_window_covariances`.
        track_channels: The channel count of each track.
    """
    track_weights = np.zeros((len(track_channel_counts), covariances.shape[1]))
    for row, (start, end) in zip(track_weights, pairwise(accumulate(track_channel_counts, initial=0)), strict=True):
        row[start:end] = _compute_channel_weights(covariances[:, start:end, start:end])
    track_gains = _compute_track_gains(track_weights @ covariances.sum(axis=0) @ track_weights.T)
    return _avoid_cancellation(track_gains @ track_weights, covariances).astype(np.float32)


def _compute_channel_weights(covariances: Float64Array) -> Float64Array:
    """Average the active channels, inverting those that are negatively correlated with the loudest."""
    covariance, window_powers = covariances.sum(axis=0), covariances.diagonal(axis1=1, axis2=2)
    power = covariance.diagonal()
    is_active_channel = power >= _INACTIVE_CHANNEL_POWER_RATIO * power.max()
    if not is_active_channel.all():
        # A quiet channel is active if it has a signal that is neither stationary noise nor crosstalk.
        exceeds_crosstalk = window_powers > _CROSSTALK_POWER_RATIO * window_powers[:, is_active_channel].max(
            axis=1, keepdims=True
        )
        is_active_channel |= (exceeds_crosstalk & _detect_activity(window_powers)).sum(axis=0) >= _MIN_WINDOW_COUNT
    signs = np.where(covariance[power.argmax()] < 0, -1, 1)
    return signs * signs[is_active_channel.argmax()] * is_active_channel / is_active_channel.sum()


def _detect_activity(window_powers: Float64Array) -> BoolArray:
    noise_floor = np.quantile(window_powers, 0.1, axis=0)
    return window_powers > np.maximum(_ACTIVE_POWER_RATIO * noise_floor, _MIN_ACTIVE_POWER)


def _compute_track_gains(covariance: Float64Array) -> Float64Array:
    """Return gain 1 for an independent track, and 1/n with matching polarity for each of n copies of a track."""
    scale = np.sqrt(np.maximum(covariance.diagonal(), np.finfo(np.float32).tiny))
    correlation = covariance / np.outer(scale, scale)
    np.fill_diagonal(correlation, 1)
    signs = np.ones(len(correlation))
    for index in range(1, len(signs)):
        signs[index] = -1 if correlation[index, :index] @ signs[:index] < -0.1 else 1
    return signs / (correlation**2).sum(axis=1)


def _avoid_cancellation(weights: Float64Array, covariances: Float64Array) -> Float64Array:
    """Return `weights`, or, if they cancel a source, weights that retain more power in the most attenuated window."""
    channel_powers = covariances.diagonal(axis1=1, axis2=2)
    incoherent_power = channel_powers @ weights**2
    is_active = incoherent_power > max(1e-4 * incoherent_power.max(), _MIN_ACTIVE_POWER)
    is_cancelled = is_active & (covariances @ weights @ weights < _CANCELLED_POWER_RATIO * incoherent_power)
    if is_cancelled.sum() < max(_MIN_WINDOW_COUNT, _MIN_CANCELLED_FRACTION * is_active.sum()):
        return weights
    active_covariances, total_power = covariances[is_active], channel_powers[is_active] @ (weights != 0)

    def compute_worst_retention(candidate: Float64Array) -> float:
        retention = active_covariances @ candidate @ candidate / (total_power * (candidate @ candidate))
        return float(np.partition(retention, _MIN_WINDOW_COUNT - 1)[_MIN_WINDOW_COUNT - 1])

    best_weights = weights
    for _, channel in product(range(2), np.flatnonzero(weights)):  # Coordinate descent.
        candidates = np.tile(best_weights, (4, 1))
        candidates[:, channel] = weights[channel] * np.array([1, -1, 0.4, -0.4])
        best_weights = max(candidates, key=compute_worst_retention)
    return best_weights * np.abs(weights).sum() / np.abs(best_weights).sum()
