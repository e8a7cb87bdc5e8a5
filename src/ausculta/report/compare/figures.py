"""The privacy-utility figure of a comparison."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ausculta.report.page import COLOURS


def plot_privacy_utility(overview: pd.DataFrame) -> Figure:
    """Plot utility against EER for each method in `overview` that has both values.

    Utility is the detection AUC or, if no method has one, the rank correlation of the pause share. The points are
    numbered, because methods with similar results overlap.
    """
    utility_column = "auc" if overview["auc"].notna().any() else "pause_share_kept"
    plotted_rows = overview.dropna(subset=["eer", utility_column]).reset_index(drop=True)
    figure = Figure(figsize=(9, 5.2 + 0.22 * len(plotted_rows)), layout="constrained")
    grid = figure.add_gridspec(2, 1, height_ratios=[4.2, 1 + 0.22 * len(plotted_rows)])
    scatter_subfigure, interval_subfigure = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    scatter_axes, (eer_axes, utility_axes) = (
        scatter_subfigure.subplots(),
        interval_subfigure.subplots(1, 2, sharey=True),
    )
    for release_kind, colour, marker in (("audio", COLOURS[0], "o"), ("features", COLOURS[1], "s")):
        group = plotted_rows[plotted_rows["releases"] == release_kind]
        eer_errors, utility_errors = (_compute_error_bars(group, name) for name in ("eer", utility_column))
        style: dict[str, Any] = {"fmt": marker, "color": colour, "elinewidth": 0.7, "markersize": 5}
        scatter_axes.errorbar(
            group["eer"],
            group[utility_column],
            xerr=eer_errors,
            yerr=utility_errors,
            label=f"Release of {release_kind}",
            **style,
        )
        eer_axes.errorbar(group["eer"], group.index, xerr=eer_errors, **style)
        utility_axes.errorbar(group[utility_column], group.index, xerr=utility_errors, **style)
    for method_number, (eer, utility) in enumerate(
        zip(plotted_rows["eer"], plotted_rows[utility_column], strict=True), start=1
    ):
        scatter_axes.annotate(str(method_number), (eer, utility), xytext=(4, 4), textcoords="offset points", fontsize=8)
    utility_title = "Detection (AUC)" if utility_column == "auc" else "Pause share (Spearman correlation)"
    scatter_axes.set(ylabel=utility_title)
    scatter_axes.legend(frameon=False, loc="lower right")
    for axes in (scatter_axes, eer_axes):
        axes.axvline(0.5, color="grey", linestyle=":")
        axes.set(xlim=(-0.01, 0.52), xlabel="Equal error rate of the strongest attacker")
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    tick_labels = [f"{method_number}. {name}" for method_number, name in enumerate(plotted_rows["method"], start=1)]
    eer_axes.set_yticks(plotted_rows.index, tick_labels, fontsize=8, parse_math=False)
    eer_axes.invert_yaxis()
    utility_axes.set(xlabel=utility_title)
    return figure


def _compute_error_bars(table: pd.DataFrame, column: str) -> list[pd.Series] | None:
    if f"{column}_low" not in table:
        return None
    return [
        (table[column] - table[f"{column}_low"]).clip(lower=0),
        (table[f"{column}_high"] - table[column]).clip(lower=0),
    ]
