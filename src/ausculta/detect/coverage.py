"""The range of each acoustic measure in a detector's training data."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from ausculta.audio.decode import SAMPLE_RATE
from ausculta.audio.snr import SNRS_DB

Coverage = Mapping[str, Sequence[float]]
"""The lower and upper bound of each measure."""

_RELATIVE_MARGIN = 0.1


class MeasureScale(NamedTuple):
    """The valid range, quantisation step and unit of an acoustic measure."""

    minimum: float
    maximum: float
    step: float
    unit: str


MEASURE_SCALES = {
    "snr": MeasureScale(float(SNRS_DB[0]), float(SNRS_DB[-1]), 1.0, "dB"),
    "srmr": MeasureScale(0.0, math.inf, 0.5, ""),
    "bandwidth": MeasureScale(0.0, SAMPLE_RATE / 2, 250.0, "Hz"),
}


def compute_coverage(measures: pd.DataFrame) -> dict[str, list[float]]:
    """Return each measure's range plus a margin, since new recordings often slightly exceed a sample's range."""
    coverage = {}
    for name in MEASURE_SCALES:
        if measures[name].notna().any():
            low, high = float(measures[name].min()), float(measures[name].max())
            coverage[name] = [low - _RELATIVE_MARGIN * abs(low), high + _RELATIVE_MARGIN * abs(high)]
    return quantize_coverage(coverage)


def quantize_coverage(coverage: Coverage) -> dict[str, list[float]]:
    """Round the bounds outward, within each measure's scale. An exact extreme would identify its recording."""
    quantized = {}
    for name, (low, high) in coverage.items():
        minimum, maximum, step, _ = MEASURE_SCALES[name]
        quantized[name] = [max(minimum, step * math.floor(low / step)), min(maximum, step * math.ceil(high / step))]
    return quantized


def describe_uncovered_measures(coverage: Coverage, measures: pd.DataFrame) -> list[str]:
    """Return, for each row of `measures`, text such as `snr low; bandwidth low`, or an empty string."""
    return [
        "; ".join(
            f"{name} {'low' if row[name] < low else 'high'}"
            for name, (low, high) in coverage.items()
            if row[name] < low or row[name] > high
        )
        for row in measures.to_dict("records")
    ]
