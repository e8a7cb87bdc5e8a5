import numpy as np
import pandas as pd
import pytest

from ausculta.corpus.cohort import build_cohort_table


def build_measure_table(rows):
    return pd.DataFrame(rows, columns=["speaker", "label", "snr"]).assign(split="train", score=None)


ROWS = [("a", "cn", 1), ("b", "cn", 2), ("c", "cn", 3), ("d", "ad", 4), ("e", "ad", 6), ("f", "ad", 8)]


def test_cohort_table_matches_closed_form_values():
    table = build_cohort_table(build_measure_table([*ROWS, ("g", "ad", np.nan), ("h", "mci", 0)]), "cn", "ad")
    assert table.drop(columns="p").to_numpy().tolist() == [
        ["train", "snr", "cn", 3, 3, 2, 1],
        ["train", "snr", "ad", 4, 3, 6, 2],
    ]
    assert list(table["p"]) == pytest.approx([2 / 20] * 2)  # The two most extreme of the 20 ways to pick 3 of 6.


def test_repeated_recordings_of_a_speaker_do_not_change_the_table():
    pd.testing.assert_frame_equal(
        build_cohort_table(build_measure_table(ROWS * 10)), build_cohort_table(build_measure_table(ROWS))
    )


def test_speaker_in_both_groups_is_excluded_from_the_p_value():
    assert build_cohort_table(build_measure_table([*ROWS, ("x", "cn", 0), ("x", "ad", 9)]))["p"][0] == pytest.approx(
        2 / 20
    )
