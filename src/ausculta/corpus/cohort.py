"""Group statistics of severity scores and recording conditions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

COHORT_COLUMNS = ("split", "measure", "label", "people", "n", "mean", "sd", "p")


def build_cohort_table(
    measures: pd.DataFrame,
    negative: str | None = None,
    positive: str | None = None,
    *,
    columns: Sequence[str] = ("score", "snr", "srmr"),
) -> pd.DataFrame:
    """Summarise each of `columns` by split and label, after averaging the recordings of each speaker.

    A speaker whose label changes between visits enters the means of both groups, and is excluded from the test.

    Args:
        measures: One row per recording, with `speaker`, `label`, `split` and the measures.
        negative: The control label. Unless both labels are given, every label is listed.
        positive: The case label.
        columns: The measures to summarise; absent or empty ones are skipped.

    Returns:
        One row per split, measure and label, with `COHORT_COLUMNS`. `people` is the group's speaker count, and `n`
        the number of speakers that have the measure. `p` is the two-sided Mann-Whitney p-value, repeated on both
        rows; it is NaN unless there are exactly two labels.
    """
    labels = [negative, positive] if negative and positive else sorted(measures["label"].dropna().unique())
    measure_names = [column for column in columns if column in measures and measures[column].notna().any()]
    rows = []
    for split in sorted(measures["split"].unique(), reverse=True):
        recordings = measures[measures["split"] == split].astype(dict.fromkeys(measure_names, float))
        groups = [recordings[recordings["label"] == label].groupby("speaker")[measure_names].mean() for label in labels]
        if not any(len(group) for group in groups):
            continue
        for measure in measure_names:
            group_values = [group[measure].dropna() for group in groups]
            p_value = _compute_mann_whitney_p_value(*group_values) if len(group_values) == 2 else np.nan
            rows += [
                (
                    split,
                    measure,
                    label,
                    len(group),
                    len(speaker_means),
                    speaker_means.mean(),
                    speaker_means.std(),
                    p_value,
                )
                for label, group, speaker_means in zip(labels, groups, group_values, strict=True)
            ]
    return pd.DataFrame(rows, columns=COHORT_COLUMNS)


def _compute_mann_whitney_p_value(first_group: "pd.Series[float]", second_group: "pd.Series[float]") -> float:
    shared_speaker_ids = first_group.index.intersection(second_group.index)
    first_group, second_group = first_group.drop(shared_speaker_ids), second_group.drop(shared_speaker_ids)
    if first_group.empty or second_group.empty:
        return np.nan
    return (
        float(mannwhitneyu(first_group, second_group).pvalue)
        if pd.concat([first_group, second_group]).nunique() > 1
        else 1.0
    )
