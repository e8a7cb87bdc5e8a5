"""Agreement of effects between the train and test splits, and their reversal with the steering sign."""

import numpy as np
import pandas as pd

from ausculta.core.types import Float64Array

_CONDITION_COLUMNS = ["backbone", "stream", "factor", "source", "level"]


def compute_concordance(first: Float64Array, second: Float64Array) -> float:
    """Return Lin's concordance correlation coefficient, or NaN if both arrays equal the same constant."""
    denominator = first.var() + second.var() + (first.mean() - second.mean()) ** 2
    return float(2 * np.cov(first, second, ddof=0)[0, 1] / denominator) if denominator > 0 else np.nan


def compute_pearson_correlation(first: Float64Array, second: Float64Array) -> float:
    """Return Pearson's r, or NaN if either array is constant."""
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) > 0 and np.ptp(second) > 0 else np.nan


def pair_effects_by_split(flips: pd.DataFrame, steering: pd.DataFrame, alignment: pd.DataFrame) -> pd.DataFrame:
    """Return one row per experiment, effect and condition, with the columns `train` and `test`.

    `flips` and `steering` must contain only the selected layers. Effects missing from either split are dropped.
    """
    effects = pd.concat(
        [
            flips.assign(experiment="E2", effect="flip_rate", value=flips["flip_rate"]),
            steering.assign(experiment="E3", effect="flip_rate", value=steering["flip_rate"]),
            alignment.assign(effect="z", value=alignment["z"]),
        ]
    )
    pairs = effects.pivot(index=["experiment", "effect", *_CONDITION_COLUMNS], columns="split", values="value")
    return pairs.reindex(columns=["train", "test"]).dropna().reset_index().rename_axis(columns=None)


def build_agreement_table(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the agreement of `pairs` per backbone, plus pooled `all` rows if there are several backbones."""
    if pairs["backbone"].nunique() > 1:
        pairs = pd.concat([pairs, pairs.assign(backbone="all")])
    group_columns, rows = ["backbone", "experiment", "effect"], []
    for group_key, group in pairs.groupby(group_columns):
        train_effects, test_effects = group["train"].to_numpy(), group["test"].to_numpy()
        rows.append(
            (
                *group_key,
                compute_concordance(train_effects, test_effects),
                compute_pearson_correlation(train_effects, test_effects),
                np.abs(train_effects - test_effects).mean(),
                len(group),
            )
        )
    return pd.DataFrame(rows, columns=[*group_columns, "ccc", "pearson", "mae", "n"])


def compute_reversal_correlation(steering: pd.DataFrame) -> float:
    """Correlate the conditions' mean logit changes at `alpha=1` and `alpha=-1`; -1 is a perfect reversal."""
    changes_by_alpha = steering.pivot(
        index=[*_CONDITION_COLUMNS, "layer"], columns="alpha", values="logit_change"
    ).dropna()
    return compute_pearson_correlation(changes_by_alpha[1].to_numpy(), changes_by_alpha[-1].to_numpy())
