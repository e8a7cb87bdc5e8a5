"""Set operations on time intervals, stored as sorted, disjoint `(start, end)` rows in samples at 16 kHz."""

import numpy as np
from numpy.typing import ArrayLike

from ausculta.audio.decode import SAMPLE_RATE
from ausculta.core.types import BoolArray, Intervals, Waveform


def merge_spans(spans: ArrayLike) -> Intervals:
    """Return the union of the `(start, end)` pairs `spans`, in any order. Spans with `end <= start` are ignored.

    >>> merge_spans([(5, 9), (0, 2), (1, 3)]).tolist()
    [[0, 3], [5, 9]]
    """
    rows = np.asarray(spans, dtype=np.int64).reshape(-1, 2)
    rows = rows[rows[:, 1] > rows[:, 0]]
    rows = rows[np.argsort(rows[:, 0])]
    if not len(rows):
        return rows
    max_ends = np.maximum.accumulate(rows[:, 1])
    has_preceding_gap = rows[1:, 0] > max_ends[:-1]
    return np.column_stack([rows[np.r_[True, has_preceding_gap], 0], max_ends[np.r_[has_preceding_gap, True]]])


def from_seconds(spans: ArrayLike) -> Intervals:
    """Return the union of `spans`, converted from seconds to the nearest sample."""
    return merge_spans(np.round(np.asarray(spans, dtype=np.float64) * SAMPLE_RATE))


def compute_complement(intervals: Intervals, length: int) -> Intervals:
    """Return the complement of `intervals` within `[0, length)`."""
    return merge_spans(np.r_[0, intervals.clip(0, length).ravel(), length])


def compute_intersection(first: Intervals, second: Intervals) -> Intervals:
    """Return the intervals that are covered by both `first` and `second`."""
    length = int(first.max(initial=0))
    return compute_complement(
        merge_spans(np.vstack([compute_complement(first, length), compute_complement(second, length)])), length
    )


def add_margin(intervals: Intervals, margin: int) -> Intervals:
    """Extend each interval by `margin` on both sides, clip at 0, and merge overlaps."""
    return merge_spans((intervals + np.array([-margin, margin])).clip(min=0))


def crop_to_range(intervals: Intervals, start: int, end: int) -> Intervals:
    """Return the parts of `intervals` within `[start, end)`, relative to `start`."""
    return merge_spans(intervals.clip(start, end) - start)


def sum_lengths(intervals: Intervals) -> int:
    """Return the total length of `intervals`."""
    return int(np.diff(intervals).sum())


def find_runs(mask: BoolArray) -> Intervals:
    """Return the runs of true values in `mask`, as intervals of its indices."""
    return np.flatnonzero(np.diff(np.r_[False, mask, False])).reshape(-1, 2).astype(np.int64)


def find_max_overlap_window(intervals: Intervals, width: int, length: int) -> int:
    """Return the start of the earliest window of `width` in `[0, length)` with maximal overlap with `intervals`."""
    if not len(intervals) or width >= length:
        return 0
    edges = intervals.ravel()
    lengths = np.diff(intervals).ravel()
    cumulative_lengths = np.column_stack([lengths.cumsum() - lengths, lengths.cumsum()]).ravel()
    # The overlap is piecewise linear in the start, so it peaks where a window edge meets an interval edge.
    starts = np.unique(np.r_[0, edges, edges - width].clip(0, length - width))
    overlap = np.interp(starts + width, edges, cumulative_lengths) - np.interp(starts, edges, cumulative_lengths)
    return int(starts[overlap.round().argmax()])


def slice_waveform(samples: Waveform, intervals: Intervals) -> list[Waveform]:
    """Return one view of `samples` per interval."""
    return [samples[start:end] for start, end in intervals]
