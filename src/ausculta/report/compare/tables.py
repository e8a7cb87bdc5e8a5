"""The privacy paper's seven tables, formatted for display."""

from collections.abc import Iterable, Mapping

import pandas as pd

from ausculta.attack.comparison import BASELINES, ORIGINAL
from ausculta.attack.comparison_result import CompareResult
from ausculta.attack.speaker.white_box_attacks import WHITE_BOX_ATTACKS
from ausculta.attack.utility.classifiers import DETECTION_METRICS, LOGISTIC_REGRESSION
from ausculta.report.attack.tables import METRIC_TITLES, format_quality_table
from ausculta.report.formatting import format_number_interval

_COLUMN_TITLES = {
    "speaker_f1": "Speaker F1",
    "eer": "EER",
    "wer": "WER",
    "content_words": "Content words",
    "macro_f1": "Detection F1",
    "auc": "AUC",
}
_WHITE_BOX_TITLES = {"success_rate": "SR", "privacy_preserved": "PP", "diagnostic_stability": "DS"}


def format_paper_tables(result: CompareResult) -> dict[str, pd.DataFrame]:
    """Return Tables 1 to 7 by file stem, omitting any table for which no method ran."""
    overview = result.overview
    method_titles = overview["method"].mask(overview["is_sample"], overview["method"] + " (sample)")
    display_names = dict(zip(overview["method"], method_titles, strict=True))
    overview = overview.assign(Method=method_titles)
    original_mask, audio_mask = overview["method"] == ORIGINAL, overview["releases"] == "audio"
    baseline_mask = audio_mask & overview["method"].str.partition(":")[0].isin(BASELINES)
    feature_rows = pd.concat([_build_unprotected_rows(result, overview[original_mask]), overview[~audio_mask]])
    tables = {
        "table1_feature_methods": _format_measures(feature_rows, ["macro_f1", "auc", "speaker_f1", "eer"]),
        "table2_audio_quality": _format_quality(result.tables.get("quality"), display_names),
        "table3_eavesdropping": _format_measures(
            overview[audio_mask & ~baseline_mask], ["speaker_f1", "eer", "wer", "content_words"]
        ),
        "table4_classifiers": _format_classifiers(result, display_names),
        "table5_white_box": _format_white_box(result.tables["privacy"], overview[~baseline_mask], display_names),
        "table6_baselines": _format_measures(
            overview[baseline_mask], ["macro_f1", "auc", "speaker_f1", "eer", "wer", "content_words"]
        ),
        "table7_white_box_baselines": _format_white_box(
            result.tables["privacy"], overview[baseline_mask], display_names
        ),
    }
    return {name: table for name, table in tables.items() if len(table)}


def _build_unprotected_rows(result: CompareResult, original_row: pd.DataFrame) -> pd.DataFrame:
    """Repeat `original_row` for each unprotected feature set, because the feature methods have different inputs."""
    if "detection" not in result.tables:
        return original_row
    detection = result.tables["detection"]
    detection = detection[(detection["method"] == ORIGINAL) & (detection["classifier"] == LOGISTIC_REGRESSION)]
    rows = []
    for feature_set, table in detection.groupby("features", sort=False):
        metric_values = {
            row["metric"] + suffix: row[column]
            for row in table.to_dict("records")
            for suffix, column in (("", "value"), ("_low", "ci_low"), ("_high", "ci_high"))
        }
        rows.append(original_row.assign(Method=f"{ORIGINAL}, detected from the {feature_set}", **metric_values))
    return pd.concat(rows)


def _format_measures(overview: pd.DataFrame, measures: Iterable[str]) -> pd.DataFrame:
    formatted_columns = {
        _COLUMN_TITLES[name]: list(
            map(format_number_interval, overview[name], overview[f"{name}_low"], overview[f"{name}_high"])
        )
        for name in measures
        if name in overview
    }
    return pd.DataFrame({"Method": overview["Method"].tolist(), **formatted_columns})


def _format_quality(quality: pd.DataFrame | None, display_names: Mapping[str, str]) -> pd.DataFrame:
    if quality is None:
        return pd.DataFrame()
    tables_by_method = {
        display_names[str(method)]: format_quality_table(table)
        for method, table in quality.groupby("method", sort=False)
    }
    return pd.concat(tables_by_method, names=["Method"]).reset_index(level=0)


def _format_classifiers(result: CompareResult, display_names: Mapping[str, str]) -> pd.DataFrame:
    if "detection" not in result.tables:
        return pd.DataFrame()
    pairs = result.tables["detection"][["method", "classifier"]].drop_duplicates()
    rows = []
    for method, classifier in pairs[pairs.duplicated("method", keep=False)].to_numpy():
        best_metrics = result.select_best_feature_metrics(method, classifier)
        formatted_metrics = {
            METRIC_TITLES[metric]: format_number_interval(*best_metrics.loc[metric]) for metric in DETECTION_METRICS
        }
        rows.append({"Method": display_names[method], "Classifier": classifier} | formatted_metrics)
    return pd.DataFrame(rows)


def _format_white_box(privacy: pd.DataFrame, overview: pd.DataFrame, display_names: Mapping[str, str]) -> pd.DataFrame:
    white_box_rows = privacy[privacy["attacker"].isin(WHITE_BOX_ATTACKS) & privacy["method"].isin(overview["method"])]
    rows = []
    for (method, attack), table in white_box_rows.groupby(["method", "attacker"], sort=False):
        formatted_metrics = {
            _WHITE_BOX_TITLES[row["metric"]]: format_number_interval(row["protected"], row["ci_low"], row["ci_high"])
            for row in table.to_dict("records")
        }
        rows.append(
            {
                "Method": display_names[str(method)],
                "Attack": attack,
                **formatted_metrics,
                "Chance": f"{table['chance'].iloc[0]:.3f}",
            }
        )
    return pd.DataFrame(rows)
