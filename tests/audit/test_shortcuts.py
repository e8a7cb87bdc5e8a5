import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from ausculta import audit_corpus
from ausculta.audit.shortcuts import build_shortcut_table


def generate_null_covariates(rng, speaker_ids):
    speaker_count = speaker_ids.max() + 1
    table = pd.DataFrame(rng.standard_normal((speaker_count, 5))[speaker_ids], columns=list("abcde"))
    table["site"] = rng.choice(list("wxyz"), speaker_count)[speaker_ids]
    table["incomplete"] = np.where(rng.random(speaker_count) < 0.4, np.nan, rng.random(speaker_count))[speaker_ids]
    table["constant"] = 1.0
    return table, {"non_speech": rng.standard_normal((speaker_count, 30))[speaker_ids]}


def test_only_simulated_shortcuts_are_flagged():
    rng, speaker_ids = np.random.default_rng(0), np.arange(80)
    positive_mask = speaker_ids % 2 == 0
    table, feature_sets = generate_null_covariates(rng, speaker_ids)
    table["a"] -= 1.5 * positive_mask
    table.loc[positive_mask & (speaker_ids < 60), "site"] = "clinic"
    feature_sets["non_speech"][:, :8] += positive_mask[:, None]
    actual = build_shortcut_table(positive_mask, speaker_ids, table, feature_sets, seed=0).set_index("shortcut")
    assert set(actual.index[actual["flagged"]]) == {"a", "site", "non_speech"}
    assert actual.loc["a", "auc"] == pytest.approx(roc_auc_score(positive_mask, -table["a"]))
    assert actual.loc["a", "direction"] == "lower in cases"


def test_moderate_site_effect_and_class_dependent_missingness_are_flagged():
    rng, speaker_ids = np.random.default_rng(0), np.arange(40)
    positive_mask = speaker_ids < 20
    table, feature_sets = generate_null_covariates(rng, speaker_ids)
    table["site"] = np.where((speaker_ids < 16) | (speaker_ids >= 36), "a", "b")
    table["device"] = pd.Series("phone", index=speaker_ids).where(positive_mask)
    table["sex"] = np.where(speaker_ids % 2, "f", "m")
    actual = build_shortcut_table(positive_mask, speaker_ids, table, feature_sets, seed=0).set_index("shortcut")
    assert set(actual.index[actual["flagged"]]) == {"site", "device missing"}
    assert actual.loc[["site", "sex"], "auc"].tolist() == pytest.approx([0.8, 0.5])


def test_age_confound_is_detected_with_one_non_numeric_value(confounded_manifest):
    manifest = pd.read_csv(confounded_manifest)
    manifest["age"] = ["90+", *(str(80 - 40 * (row_index % 2) + row_index / 4) for row_index in manifest.index[1:])]
    shortcuts = audit_corpus(manifest, positive="case", predictor=lambda samples: 0.5).shortcuts.set_index("shortcut")
    assert shortcuts.loc[["age", "noise_floor"], "auc"].tolist() == [1, 1]


def test_false_positive_rate_is_controlled_with_repeated_recordings():
    speaker_ids, false_positives = np.repeat(np.arange(30), 3), []
    for seed in range(100):
        table, feature_sets = generate_null_covariates(np.random.default_rng(seed), speaker_ids)
        false_positives.append(
            build_shortcut_table(speaker_ids % 2 == 0, speaker_ids, table, feature_sets, seed=seed)["flagged"].any()
        )
    assert np.mean(false_positives) <= 0.1
