import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from ausculta import audit_corpus
from ausculta.audit.covariates import (
    REASON_CONSTANT,
    REASON_DIAGNOSIS,
    REASON_IDENTIFIER,
    REASON_SEVERITY_SCORE,
    select_covariates,
)
from ausculta.audit.shortcuts import build_shortcut_table

SPEAKER_IDS = np.arange(20)
POSITIVE_MASK = SPEAKER_IDS % 2 == 0


def select_single_column(name, values, declared_columns=()):
    recordings = [
        SimpleNamespace(speaker=f"s{index}", label="ad" if is_case else "cn", columns={name: str(value)})
        for index, (is_case, value) in enumerate(zip(POSITIVE_MASK, values, strict=True))
    ]
    return select_covariates(recordings, declared_columns, "own_scale")


@pytest.mark.parametrize(
    ("name", "values", "expected_reason"),
    [
        ("own_scale", 30 - 9 * POSITIVE_MASK, REASON_SEVERITY_SCORE),
        ("moca_total", 30 - 9 * POSITIVE_MASK, REASON_SEVERITY_SCORE),
        ("dx_code", 1 * POSITIVE_MASK, REASON_DIAGNOSIS),
        ("is_ad", POSITIVE_MASK, REASON_DIAGNOSIS),
        ("arm", np.where(POSITIVE_MASK, "Patient", "HC"), REASON_DIAGNOSIS),
        ("mrn", 1000 + SPEAKER_IDS, REASON_IDENTIFIER),
        ("notes", [f"sentence {index}" for index in SPEAKER_IDS], REASON_IDENTIFIER),
        ("task", ["picture"] * 20, REASON_CONSTANT),
    ],
)
def test_exempt_column_is_listed_with_reason(name, values, expected_reason):
    assert select_single_column(name, values).untested_columns == {name: expected_reason}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("mmse_examiner", np.where(POSITIVE_MASK, "a", "b")),
        ("diagnosis_site", np.where(POSITIVE_MASK, "a", "b")),
        ("room_id", 1 * POSITIVE_MASK),
        ("gain", SPEAKER_IDS),
    ],
)
def test_covariate_resembling_exempt_column_is_selected(name, values):
    assert list(select_single_column(name, values).values) == [name]


def test_declared_column_overrides_exemption():
    assert list(select_single_column("moca", 30 - 9 * POSITIVE_MASK, ["moca"]).values) == ["moca"]


@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%Y-%m-%d 09:30:00", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"])
def test_dates_are_converted_to_day_offsets(date_format):
    dates = pd.date_range("2020-01-20", periods=20).strftime(date_format)
    assert select_single_column("recorded", dates).values["recorded"].tolist() == SPEAKER_IDS.tolist()


def test_confound_is_flagged_among_300_null_columns():
    rng = np.random.default_rng(0)  # With integer ranks, 300 checks and 4,000 labellings give at least p = 0.07.
    table = pd.DataFrame(rng.normal(size=(20, 300))).assign(centre=np.where(POSITIVE_MASK, "a", "b"))
    actual = build_shortcut_table(POSITIVE_MASK, SPEAKER_IDS, table, {}, seed=0)
    assert actual.loc[actual["flagged"], "shortcut"].tolist() == ["centre"]


@pytest.fixture(scope="module")
def audit_result(confounded_manifest, tmp_path_factory):
    manifest = pd.read_csv(confounded_manifest).rename(columns={"site": "wing"})
    is_case = manifest["label"] == "case"
    manifest["centre"] = np.where(is_case, "clinic", "home")
    manifest["room"] = np.where(is_case, 2, np.where(manifest.index % 4, 1, 3))
    manifest["notes"] = [f"private sentence {index}" for index in manifest.index]
    manifest.loc[21:24, "label"] = "mci"
    manifest.loc[25, "label"] = "private label"
    output_directory = tmp_path_factory.mktemp("covariates")
    return audit_corpus(manifest, output_directory, positive="case", negative="control", predictor=lambda samples: 0.5)


def read_summary(audit_result):
    return json.loads((audit_result.report.parent / "summary.json").read_text())


def test_alias_column_is_selected_once_under_manifest_name():
    rows = [
        {"gender": sex, "sex": sex, "subject": name, "speaker": name} for name, sex in zip("abc", "fmf", strict=True)
    ]
    recordings = [SimpleNamespace(speaker=fields["speaker"], label="ad", columns=fields) for fields in rows]
    actual = select_covariates(recordings, ["sex"], None)
    assert (list(actual.values), actual.untested_columns) == (["gender"], {"subject": "read as `speaker`"})


def test_undeclared_columns_that_predict_label_are_flagged(audit_result):
    flagged_shortcuts = set(read_summary(audit_result)["flagged_shortcuts"])
    assert {"centre", "room (as categories)"} <= flagged_shortcuts
    assert "wing" in set(audit_result.shortcuts["shortcut"]) - flagged_shortcuts


def test_summary_and_report_list_untested_columns(audit_result):
    assert read_summary(audit_result)["scope"]["untested_columns"] == {
        "mmse": REASON_SEVERITY_SCORE,
        "notes": REASON_IDENTIFIER,
    }
    assert f"notes ({REASON_IDENTIFIER})" in audit_result.report.read_text()


def test_summary_and_report_list_excluded_classes(audit_result):
    expected = (
        "Excluded 5 recording(s) labelled neither case nor control: mci (4 recordings of 4 speakers), other labels (1)."
    )
    assert read_summary(audit_result)["scope"]["exclusions"] == [expected]
    assert expected in audit_result.report.read_text()


def test_outputs_omit_free_text_values(audit_result):
    assert not [path for path in audit_result.report.parent.rglob("*.*") if b"private" in path.read_bytes()]


def test_report_starts_with_conclusion(audit_result):
    headline = read_summary(audit_result)["conclusion"]["headline"]
    assert headline == "Conclusion: do not rely on this detector"
    assert audit_result.report.read_text().split("<h3>")[1].startswith(headline)


def test_single_speaker_site_is_pooled(confounded_manifest):
    manifest = pd.read_csv(confounded_manifest)
    manifest.loc[0, "site"] = "home of p0"
    sites = audit_corpus(manifest, positive="case", predictor=lambda samples: 0.5).sites["site"]
    assert sites.tolist() == ["north", "south", "(small sites, pooled)"]
