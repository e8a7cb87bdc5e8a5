"""Detection of identifiers in manifest columns, released names and released tables."""

from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ausculta.attack.leak_checks import inspect_metadata
from ausculta.audio.decode import AudioInfo
from ausculta.corpus.recording import Recording
from ausculta.protect.release.identifiers import count_identifying_names, detect_identifier


def generate_name(index):
    return "Mc" + "".join("abcdefghij"[int(digit)] for digit in f"{index:03}")


def create_recording(source, speaker, **columns):
    return Recording(Path(source), source, AudioInfo(10, 16_000, 1, "pcm", "f" * 64), speaker=speaker, columns=columns)


def detect_column_identifier(get_value, speaker_count=24, *, column="extra", has_speakers=True, visit_count=2):
    """Run `detect_identifier` on a column whose cells are `get_value(speaker_index, visit_index)`."""
    pairs = [(index, visit) for index in range(speaker_count) for visit in range(visit_count)]
    recordings = [
        create_recording(f"audio/S{index:03}-{visit}.wav", f"S{index:03}" if has_speakers else None)
        for index, visit in pairs
    ]
    return detect_identifier(column, [str(get_value(*pair)) for pair in pairs], recordings)


IDENTIFIERS = {
    "name": lambda index, _: generate_name(index),
    "name with class": lambda index, _: f"{generate_name(index)} AD",
    "id with class": lambda index, _: f"MRN{index}_AD",
    "numbered class": lambda index, _: f"patient {index}",
    "record number": lambda index, _: 4_820_193 + 37 * index,
    "four-digit record number": lambda index, _: 4821 + 37 * index,
    "three-digit record number": lambda index, _: 101 + 3 * index,
    "household number": lambda index, _: 4821 + 37 * (index // 2),
    "negated record number": lambda index, _: -201 - 7 * index,
    "rounded phone number": lambda *_: "4.47912E+11",
    "record number with separator": lambda index, _: f"48,{201 + index}",
    "phone number": lambda index, _: f"+44 7700 900{index:03}",
    "email": lambda index, _: f"{generate_name(index)}@example.org",
    "file name": lambda index, visit: f"S{index:03}-{visit}.wav",
    "free text": lambda *_: "lives with her daughter above the bakery",
    "one name among classes": lambda index, _: "control" if index else "Joanna Marsh",
    "one record number among scores": lambda index, _: 28 if index else 4_820_193,
}
DATES = ["1945-03-12", "12/03/45", "12.03.1945", "19450312", "450312", "16508", "16508.5", "12 Mar 45", "March 12th"]
DATES += ["Mar-45", "1945-03", "03.1945", "1945.19", "1945-03-12 00:00:00", "1945年3月12日", "12 März 1945", "12/03"]
SAFE_COLUMNS = {
    "mmse": lambda index, visit: 30 - index % 31 * (1 - visit),
    "age": lambda index, _: 55 + index % 45,
    "sex": lambda index, _: "FM"[index % 2],
    "split": lambda index, _: "train" if index else "test",
    "visit": lambda _, visit: visit + 1,
    "session": lambda _, visit: f"V{visit + 1}",
    "label": lambda index, _: ["Control", "Probable AD", "MCI", "Alzheimer's disease", "bvFTD"][index % 5],
    "compound_label": lambda index, _: ["MildAD", "HealthyControl", "noAD", "VeryMildDemented", "CDR 0.5"][index % 5],
    "timepoint": lambda index, visit: ["T0", "ses-01", "6 months", "post"][(index + visit) % 4],
    "drs": lambda index, _: 144 - index * 7 % 41,
    "binary_label": lambda index, _: index % 2,
    "cdr": lambda index, _: [0, 0.5, 1, 2][index % 4],
    "severity": lambda index, _: round(9.33 + 1.17 * index, 2),
    "age_band": lambda index, _: ["60-69", "70-79", "90+"][index % 3],
    "score_with_gaps": lambda index, _: [27, "NA", 999, ""][index % 4],
    "timing_unreliable": lambda index, _: index == 0,
}


@pytest.mark.parametrize("kind", IDENTIFIERS)
def test_identifier_is_detected_in_cohorts_of_any_size(kind):
    for speaker_count in (1, 2, 7, 200):
        assert detect_column_identifier(IDENTIFIERS[kind], speaker_count)
        assert detect_column_identifier(IDENTIFIERS[kind], speaker_count, has_speakers=False, visit_count=6)


@pytest.mark.parametrize("date", DATES)
def test_date_is_detected_even_if_all_speakers_share_it(date):
    assert "dates" in detect_column_identifier(lambda *_: date)


@pytest.mark.parametrize("column", SAFE_COLUMNS)
def test_ordinary_column_passes_in_cohorts_of_any_size(column):
    for speaker_count in (1, 2, 7, 24, 200):
        for has_speakers in (True, False):
            assert (
                detect_column_identifier(SAFE_COLUMNS[column], speaker_count, column=column, has_speakers=has_speakers)
                is None
            )


@given(st.integers(0, 2**32), st.integers(10, 150), st.sampled_from([(24, 4), (72, 9), (85, 6)]))
def test_normally_distributed_score_passes_under_any_header(seed, speaker_count, distribution):
    scores = np.random.default_rng(seed).normal(*distribution, speaker_count).round().astype(int)
    assert detect_column_identifier(lambda index, _: scores[index], speaker_count) is None


@given(st.permutations(range(40)), st.integers(1, 60))
def test_serial_number_is_detected_in_any_order(order, first_number):
    assert detect_column_identifier(lambda index, _: first_number + order[index], 40)


def test_record_numbers_of_mixed_length_are_detected():
    assert detect_column_identifier(lambda index, _: [7, 23, 148, 391, 512, 77, 603, 845][index], 8)


def test_four_digit_site_codes_with_enough_speakers_pass():
    assert detect_column_identifier(lambda index, _: 1001 + index % 2) is None


@pytest.mark.parametrize("name", ["Noman", "Norman", "Noval"])
def test_name_that_starts_like_a_standard_term_is_detected(name):
    assert detect_column_identifier(lambda index, _: "control" if index else name)


def test_known_header_does_not_exempt_values_outside_its_range():
    assert detect_column_identifier(IDENTIFIERS["four-digit record number"], column="age")


def test_numeric_label_that_tracks_the_speaker_is_detected():
    assert detect_column_identifier(lambda index, _: [17, 42, 88][index], 3, column="label")


def test_number_that_repeats_the_speaker_id_is_detected():
    assert "repeats a speaker id" in detect_column_identifier(lambda index, _: index, 4)


@pytest.mark.parametrize(("rare_count", "is_identifier"), [(1, True), (4, True), (5, False)])
def test_category_size_counts_speakers_not_recordings(rare_count, is_identifier):
    reason = detect_column_identifier(lambda index, _: "Oakby" if index < rare_count else "Leeds", visit_count=10)
    assert bool(reason) == is_identifier


@pytest.mark.parametrize(
    ("names", "expected_count"),
    [
        (["x1.wav", "x2.wav", "x3.wav"], 0),
        (["Marsh/x1.wav", "x2.wav", "x3.wav"], 1),
        (["x1.wav", "anon_P22.wav", "x3.wav"], 1),
        (["anonP21", "anonP22", "anonP23"], 3),
        (["cookie/x1.wav", "cookie/x2.wav", "cookie/x3.wav"], 0),
    ],
)
def test_released_names_are_matched_against_their_source(names, expected_count):
    directories = {"P21": "Marsh", "P22": "Singh", "P23": "Okoro"}
    recordings = [create_recording(f"{directory}/cookie.wav", speaker) for speaker, directory in directories.items()]
    assert count_identifying_names(names, recordings) == expected_count


def inspect_foreign_release(directory, columns, file_name="metadata.csv", separator=","):
    sources = [create_recording(f"{generate_name(index)}.wav", f"S{index:03}", mrn=f"H{index}x") for index in range(6)]
    names = [f"wav/x{index}.wav" for index in range(6)]
    table = pd.DataFrame({"File": [Path(name).name for name in names], "Speaker": list("uvwxyz")} | columns)
    table.to_csv(directory / file_name, index=False, sep=separator)
    return inspect_metadata(directory, [{"released": name} for name in names], sources, is_native=False)


def test_safe_foreign_table_has_no_finding(tmp_path):
    inspection = inspect_foreign_release(tmp_path, {"age": range(60, 66), "timing_unreliable": [True] + [False] * 5})
    assert (inspection.identifying_columns, inspection.unchecked_file_count) == ({}, 0)


@pytest.mark.parametrize(
    "columns",
    [
        {"dob": "1945-03-12"},
        {"label": list(map(generate_name, range(6)))},
        {"timing_unreliable": [f"MRN{index}" for index in range(6)]},
        {"Speaker": [f"S{index:03}" for index in range(6)]},
        {"Speaker": [f"H{index}x" for index in range(6)]},
    ],
)
def test_identifying_column_of_foreign_table_is_reported(tmp_path, columns):
    inspection = inspect_foreign_release(tmp_path, columns, "metadata.tsv", "\t")
    assert list(inspection.identifying_columns) == [column.lower() for column in columns]


def test_table_with_unmatched_row_is_reported_as_unchecked(tmp_path):
    inspection = inspect_foreign_release(tmp_path, {"File": [f"x{index}.wav" for index in range(1, 7)]})
    assert inspection.unchecked_file_count == 1


@pytest.mark.parametrize("suffix", ["wav", "flac", "m4a"])
@pytest.mark.parametrize(
    ("tags", "expected_counts"),
    [({}, (0, 0)), ({"title": "Interview with S001"}, (1, 1)), ({"date": "2024-03-12"}, (0, 1))],
)
def test_audio_tags_are_identifying_or_unchecked(tmp_path, suffix, tags, expected_counts):
    with av.open(tmp_path / f"x.{suffix}", "w") as container:
        container.metadata.update(tags)
        stream = container.add_stream({"wav": "pcm_s16le", "flac": "flac", "m4a": "aac"}[suffix], 16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.ones((1, 4096), np.int16), format="s16", layout="mono")
        frame.sample_rate = 16_000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    sources = [create_recording("source.wav", "S001")]
    inspection = inspect_metadata(tmp_path, [{"released": f"x.{suffix}"}], sources, is_native=False)
    assert (inspection.identifying_name_count, inspection.unchecked_file_count) == expected_counts
