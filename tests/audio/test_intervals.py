"""Compares interval operations with the equivalent operations on boolean masks."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ausculta.audio import intervals

SAMPLE_COUNT = 60
sample_indices = st.integers(0, SAMPLE_COUNT)
span_lists = st.lists(st.tuples(sample_indices, sample_indices), max_size=8)


def build_mask(spans, length=SAMPLE_COUNT):
    mask = np.zeros(length, bool)
    for start, end in spans:
        mask[start:end] = True
    return mask


def assert_matches_mask(actual, expected):
    assert actual.dtype == np.int64
    assert actual.shape[1:] == (2,)
    assert (np.diff(actual.ravel()) > 0).all()
    assert actual.min(initial=0) >= 0
    assert actual.max(initial=0) <= len(expected)
    assert np.array_equal(build_mask(actual, len(expected)), expected)


@given(span_lists)
def test_merge_spans_matches_mask(spans):
    assert_matches_mask(intervals.merge_spans(spans), build_mask(spans))


@given(span_lists)
def test_find_runs_matches_mask(spans):
    assert_matches_mask(intervals.find_runs(build_mask(spans)), build_mask(spans))


@given(span_lists)
def test_sum_lengths_matches_mask_sum(spans):
    assert intervals.sum_lengths(intervals.merge_spans(spans)) == build_mask(spans).sum()


@given(span_lists, sample_indices)
def test_complement_matches_mask_negation(spans, length):
    assert_matches_mask(intervals.compute_complement(intervals.merge_spans(spans), length), ~build_mask(spans)[:length])


@given(span_lists, span_lists)
def test_intersection_matches_mask_conjunction(first, second):
    assert_matches_mask(
        intervals.compute_intersection(intervals.merge_spans(first), intervals.merge_spans(second)),
        build_mask(first) & build_mask(second),
    )


@given(span_lists, st.integers(0, 9))
def test_add_margin_matches_mask_dilation(spans, margin):
    expected = np.convolve(build_mask(spans), np.ones(2 * margin + 1))[margin:] > 0
    assert_matches_mask(intervals.add_margin(intervals.merge_spans(spans), margin), expected)


@given(span_lists, sample_indices, sample_indices)
def test_crop_to_range_matches_mask_slice(spans, first_bound, second_bound):
    start, end = sorted((first_bound, second_bound))
    assert_matches_mask(intervals.crop_to_range(intervals.merge_spans(spans), start, end), build_mask(spans)[start:end])


@given(span_lists, st.integers(1, SAMPLE_COUNT), st.integers(1, SAMPLE_COUNT))
def test_max_overlap_window_is_earliest_maximum(spans, width, length):
    overlaps = [build_mask(spans)[start : start + width].sum() for start in range(max(length - width, 0) + 1)]
    assert intervals.find_max_overlap_window(intervals.merge_spans(spans), width, length) == np.argmax(overlaps)


def test_from_seconds_rounds_to_nearest_sample():
    assert intervals.from_seconds([(0.29, 0.58), (2, 1)]).tolist() == [[4640, 9280]]
