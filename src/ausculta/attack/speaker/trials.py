"""Speaker verification trials, and the equal error rate (EER) with a speaker-level bootstrap interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ausculta.core.types import BoolArray, IndexArray, ScoreMatrix
from ausculta.corpus.recording import Recording
from ausculta.stats.intervals import Estimate
from ausculta.stats.weights import compute_speaker_weights

MIN_SPEAKER_COUNT = 6
"""The minimum for training a back end on held-out speakers, and for an informative confidence interval."""


_MAX_IMPOSTOR_TRIALS = 50_000


@dataclass(frozen=True, eq=False)
class Trials:
    """All ordered pairs of recordings, defined by the `(recording,)` integer codes of their speakers and visits."""

    speaker_ids: IndexArray
    visit_ids: IndexArray
    is_across_visits: bool = False

    @classmethod
    def from_speakers(cls, speakers: ArrayLike, visits: ArrayLike | None = None) -> "Trials":
        """Build trials across `visits` if `MIN_SPEAKER_COUNT` speakers have two, and otherwise across recordings."""
        speaker_ids = _encode_categories(speakers)
        if (
            visits is not None
            and (visit_trials := cls(speaker_ids, _encode_categories(visits), True)).target_speaker_count
            >= MIN_SPEAKER_COUNT
        ):
            return visit_trials
        return cls(speaker_ids, np.arange(len(speaker_ids)))

    @cached_property
    def genuine_mask(self) -> BoolArray:
        """The `(recording, recording)` mask of pairs with the same speaker and different visits."""
        return ~self.impostor_mask & (self.visit_ids[:, None] != self.visit_ids)

    @cached_property
    def impostor_mask(self) -> BoolArray:
        """The `(recording, recording)` mask of pairs with different speakers."""
        return self.speaker_ids[:, None] != self.speaker_ids

    @property
    def target_speaker_count(self) -> int:
        """The number of speakers with at least one genuine trial."""
        return len(np.unique(self.speaker_ids[self.genuine_mask.any(axis=1)]))


def estimate_eer(scores: ScoreMatrix, trials: Trials, *, seed: int = 0, resample_count: int = 500) -> Estimate:
    """Estimate the EER of `(enrolment, test)` `scores`, with a 95% speaker-level bootstrap interval.

    All speakers have equal weight among the genuine trials, and all pairs of speakers among the impostor trials. An
    attacker can negate its scores, so an EER above 0.5 is reported as `1 - EER`. Non-finite scores are ignored, and the
    estimate is NaN if no genuine or no impostor trial remains.
    """
    rng = np.random.default_rng(seed)
    scored_mask = np.isfinite(scores)
    genuine_indices, impostor_indices = (
        np.flatnonzero(trials.genuine_mask & scored_mask),
        np.flatnonzero(trials.impostor_mask & scored_mask),
    )
    if not len(genuine_indices) or not len(impostor_indices):
        return Estimate(np.nan, np.nan, np.nan)
    if len(impostor_indices) > _MAX_IMPOSTOR_TRIALS:
        impostor_indices = rng.choice(impostor_indices, _MAX_IMPOSTOR_TRIALS, replace=False)
    _, score_ranks = np.unique(scores.flat[np.r_[genuine_indices, impostor_indices]], return_inverse=True)
    genuine_speakers = trials.speaker_ids[genuine_indices // len(scores)]
    enrolment_speakers, test_speakers = trials.speaker_ids[np.stack(np.divmod(impostor_indices, len(scores)))]
    row_weights = compute_speaker_weights(trials.speaker_ids)
    genuine_weights = compute_speaker_weights(genuine_speakers)
    impostor_weights = row_weights[impostor_indices // len(scores)] * row_weights[impostor_indices % len(scores)]

    def compute_resampled_eer(draw_counts: NDArray[Any]) -> float:
        return _interpolate_eer(
            np.bincount(
                score_ranks[: len(genuine_indices)], genuine_weights * draw_counts[genuine_speakers], len(score_ranks)
            ),
            np.bincount(
                score_ranks[len(genuine_indices) :],
                impostor_weights * draw_counts[enrolment_speakers] * draw_counts[test_speakers],
                len(score_ranks),
            ),
        )

    speaker_count = int(trials.speaker_ids.max()) + 1
    eer = compute_resampled_eer(np.ones(speaker_count))
    bootstrap_eers = np.array(
        [
            eer,
            *map(
                compute_resampled_eer,
                rng.multinomial(speaker_count, np.full(speaker_count, 1 / speaker_count), resample_count),
            ),
        ]
    )
    low, high = np.nanquantile(bootstrap_eers if eer <= 0.5 else 1 - bootstrap_eers, [0.025, 0.975]).clip(max=0.5)
    eer = min(eer, 1 - eer)
    return Estimate(eer, min(eer, float(low)), max(eer, float(high)))


def _interpolate_eer(genuine_weights: NDArray[Any], impostor_weights: NDArray[Any]) -> float:
    """Return the rate at which misses equal false alarms, given trial weights in ascending order of score."""
    if not genuine_weights.any() or not impostor_weights.any():
        return np.nan
    miss_rates = np.r_[0, genuine_weights.cumsum()] / genuine_weights.sum()
    false_alarm_rates = 1 - np.r_[0, impostor_weights.cumsum()] / impostor_weights.sum()
    return float(np.interp(0, miss_rates - false_alarm_rates, miss_rates))


def _encode_categories(names: ArrayLike) -> IndexArray:
    return np.unique(np.asarray(names, dtype=str), return_inverse=True)[1]


def build_trials(recordings: Sequence[Recording]) -> Trials:
    """Return the trials defined by the speakers and visits of `recordings`."""
    return Trials.from_speakers(
        [recording.speaker or "" for recording in recordings], [recording.visit or "" for recording in recordings]
    )
