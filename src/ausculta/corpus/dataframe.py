"""Converts a DataFrame to a manifest. Its `audio` column may contain waveforms."""

from pathlib import Path

import numpy as np
import pandas as pd

from ausculta.audio.decode import SAMPLE_RATES
from ausculta.core.errors import InputError, map_collecting_errors
from ausculta.corpus.listing import Manifest
from ausculta.corpus.synonyms import get_canonical_column
from ausculta.corpus.table import Table, parse_table_lines
from ausculta.corpus.text import normalise_name
from ausculta.corpus.workbook import format_cell_value
from ausculta.runtime.temporary_directory import PrivateTemporaryDirectory

_MAX_AMPLITUDE = 16


def convert_dataframe_to_manifest(frame: pd.DataFrame) -> Manifest:
    """Return the manifest of `frame`, writing any arrays in its `audio` column to temporary WAV files.

    Raises:
        InputError: If `frame` has neither paths nor arrays, or an array, its `sample_rate` or its `path` is invalid.
    """
    frame = frame.rename(columns=lambda name: normalise_name(format_cell_value(name)))
    if "audio" not in frame or not any(hasattr(cell, "shape") or isinstance(cell, list) for cell in frame["audio"]):
        return Manifest("DataFrame", Path(), _convert_to_table(frame))
    if "sample_rate" not in frame:
        raise InputError("Arrays in `audio` need a column `sample_rate`, in Hz.")
    if "path" not in frame:
        frame = frame.assign(path=[f"row {row_index:06}" for row_index in range(len(frame))])
    names = frame["path"].map(format_cell_value, na_action="ignore").fillna("").str.strip()
    if (names == "").any() or not names.is_unique:
        raise InputError("Each array in `audio` requires a unique `path`. Alternatively, omit that column.")
    # Later stages read files, which are also accessible to remote workers.
    temporary_directory = PrivateTemporaryDirectory()
    array_paths = {name: temporary_directory.path / f"{row_index}.wav" for row_index, name in enumerate(names)}
    sample_rates = pd.to_numeric(frame["sample_rate"], errors="coerce").astype(float)
    rows = zip(names, array_paths.values(), frame["audio"], sample_rates, strict=True)
    map_collecting_errors("These cells of `audio` cannot be used", lambda row: _write_audio_cell(*row), rows)
    return Manifest(
        "DataFrame",
        Path(),
        _convert_to_table(frame.drop(columns="audio")),
        array_paths=array_paths,
        temporary_directory=temporary_directory,
    )


def _convert_to_table(frame: pd.DataFrame) -> Table:
    cells = frame.astype(object).where(frame.notna(), None)
    lines = (
        [format_cell_value(cell) for cell in line] for line in [tuple(frame.columns), *cells.itertuples(index=False)]
    )
    rename = str if "path" in frame else get_canonical_column
    has_path = "path" in map(rename, frame.columns)
    table = (
        parse_table_lines("The DataFrame", enumerate(lines, start=-1), ["path"], rename=rename) if has_path else None
    )
    if table is None:
        raise InputError("The DataFrame has no `path` column, and no `audio` column of arrays.")
    return table


def _write_audio_cell(name: str, output_path: Path, cell: object, sample_rate: float) -> None:
    from scipy.io import wavfile

    samples = np.asarray(cell) if hasattr(cell, "shape") else np.zeros(0)
    if samples.ndim != 1 or samples.dtype.kind != "f" or not len(samples) or not np.isfinite(samples).all():
        raise InputError(f"{name}: is not a one-dimensional array of finite floats")
    if np.abs(samples).max() > _MAX_AMPLITUDE:
        raise InputError(f"{name}: peak is far above full scale (1.0); divide 16-bit samples by 32768")
    if sample_rate not in SAMPLE_RATES:
        raise InputError(
            f"{name}: has the `sample_rate` {sample_rate:g}; the limits are {SAMPLE_RATES[0]} to {SAMPLE_RATES[-1]} Hz"
        )
    wavfile.write(output_path, int(sample_rate), samples.astype(np.float32))
