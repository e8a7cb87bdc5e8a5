"""The joining and validation of extractor output in `extract_features`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from ausculta.core.errors import InputError
from ausculta.features.base import EXTRACTORS, FeatureSet
from ausculta.workflows.features import extract_features

SILENT_RECORDINGS = pd.DataFrame({"audio": [np.zeros(8_000), np.zeros(16_000)], "sample_rate": 16_000})


@pytest.fixture
def run_custom_extractor(monkeypatch, tmp_path):
    def run_extractor(values):
        @dataclass
        class CustomExtractor:
            config: object

            def extract(self, recordings, runner):
                return FeatureSet.from_values(values, "no words")

        monkeypatch.setattr("ausculta.workflows.features.EXTRACTORS", {**EXTRACTORS, "custom": CustomExtractor})
        return extract_features(SILENT_RECORDINGS, kinds=["custom", "prosody"], cache=tmp_path).table

    return run_extractor


def test_rows_are_joined_by_position_not_by_index(run_custom_extractor):
    table = run_custom_extractor(pd.DataFrame({"word_count": [3, 5]}, index=[1, 0]))
    assert table["word_count"].tolist() == [3, 5]


def test_missing_column_lists_reason_per_extractor(run_custom_extractor):
    table = run_custom_extractor(pd.DataFrame({"word_count": [np.nan, 5]}))
    assert table["missing"].tolist() == ["prosody: nothing voiced; custom: no words", "prosody: nothing voiced"]


def test_wrong_row_count_is_rejected(run_custom_extractor):
    with pytest.raises(InputError, match="'custom' must return 2 rows"):
        run_custom_extractor(pd.DataFrame({"word_count": [3]}))


@pytest.mark.parametrize("column", ["duration_s", "label", "missing"])
def test_duplicate_column_name_is_rejected(run_custom_extractor, column):
    with pytest.raises(InputError, match=f"already in use.*{column}"):
        run_custom_extractor(pd.DataFrame({column: [3, 5]}))
