import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ausculta.stats.splits import assign_speaker_folds

visit_lists = st.lists(st.tuples(st.integers(0, 25).map(str), st.booleans()), min_size=1, max_size=60)
fold_counts = st.integers(2, 6)
seeds = st.integers(0, 99)


@given(visit_lists, fold_counts, seeds)
def test_speaker_is_in_one_fold_despite_label_change(rows, fold_count, seed):
    speaker_ids, labels = zip(*rows, strict=True)
    fold_indices = assign_speaker_folds(speaker_ids, labels, fold_count=fold_count, seed=seed)
    assert len(set(zip(speaker_ids, fold_indices, strict=True))) == len(set(speaker_ids))
    assert set(fold_indices) == set(range(min(fold_count, len(set(speaker_ids)))))


@given(visit_lists, fold_counts, seeds, st.randoms())
def test_folds_are_invariant_to_row_order(rows, fold_count, seed, random):
    def get_fold_by_speaker(rows):
        speaker_ids, labels = zip(*rows, strict=True)
        return dict(
            zip(speaker_ids, assign_speaker_folds(speaker_ids, labels, fold_count=fold_count, seed=seed), strict=True)
        )

    assert get_fold_by_speaker(random.sample(rows, len(rows))) == get_fold_by_speaker(rows)


@given(st.lists(st.booleans(), min_size=1, max_size=40), fold_counts, seeds)
def test_folds_are_balanced_within_each_class(labels, fold_count, seed):
    labels = np.array(labels)
    fold_indices = assign_speaker_folds(np.arange(len(labels)), labels, fold_count=fold_count, seed=seed)
    for subset_folds in (fold_indices, fold_indices[labels], fold_indices[~labels]):
        assert np.ptp(np.bincount(subset_folds, minlength=fold_count)) <= 1


def test_folds_depend_on_seed():
    assert (assign_speaker_folds(np.arange(30), seed=0) != assign_speaker_folds(np.arange(30), seed=1)).any()
