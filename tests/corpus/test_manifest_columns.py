"""Header synonyms, missing-value codes and misaligned rows."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ausculta.core.errors import InputError
from ausculta.corpus.load import load_corpus
from ausculta.corpus.missing import remove_missing_values
from ausculta.corpus.synonyms import find_alias_columns
from ausculta.corpus.table import Row, Table
from tests.corpus.trees import SENTINEL_WORD, create_audio_files, format_rttm, summarise_recordings, write_text_file

FILE_STEMS = "abcdef"
CANONICAL_COLUMNS = {
    "label": ["ad", "ad", "cn", "cn"],
    "speaker": ["p1", "p1", "p2", "p3"],
    "split": ["train", "train", "train", "test"],
    "visit": ["1", "2", "1", "1"],
    "mmse": ["20", "18", "29", "30"],
    "sex": ["F", "F", "M", "F"],
    "site": ["north", "north", "south", "south"],
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return create_audio_files(tmp_path_factory.mktemp("audio"), *(f"{name}.wav" for name in FILE_STEMS))


@pytest.fixture
def load_columns(directory):
    def load_manifest_columns(columns, **options):
        paths = [f"{name}.wav" for name in FILE_STEMS[: len(next(iter(columns.values())))]]
        text = pd.DataFrame({"path": paths} | columns).to_csv(index=False)
        return load_corpus(write_text_file(directory, "manifest.csv", text), **options)

    return load_manifest_columns


def get_column(corpus, column):
    return [recording.columns.get(column) for recording in sorted(corpus, key=lambda recording: recording.source)]


def filter_column(column, cells):
    table = Table((column,), tuple(Row(f"row {index}", {column: cell}) for index, cell in enumerate(cells)))
    return [row.cells[column] for row in remove_missing_values(table)[0].rows if row.cells]


@pytest.mark.parametrize(
    ("canonical", "synonym"),
    [
        *(("speaker", name) for name in ("subject", "Subject ID", "patient_id", "ParticipantID", "participant", "PID")),
        *(("split", name) for name in ("partition", "set", "subset", "fold", "group")),
        *[("label", "diagnosis"), ("label", "Dx"), ("sex", "gender"), ("site", "centre"), ("site", "center_id")],
        *[("visit", "session"), ("mmse", "MMSE total")],
    ],
)
def test_a_synonym_equals_the_canonical_column(load_columns, canonical, synonym):
    expected = load_columns(CANONICAL_COLUMNS)
    actual = load_columns({synonym if name == canonical else name: cells for name, cells in CANONICAL_COLUMNS.items()})
    assert (summarise_recordings(actual), actual.covariates) == (summarise_recordings(expected), expected.covariates)
    assert get_column(actual, canonical) == get_column(actual, synonym.lower()) == CANONICAL_COLUMNS[canonical]
    assert find_alias_columns([recording.columns for recording in actual]) == {synonym.lower(): canonical}


def test_synonyms_are_resolved_in_a_dataframe(directory):
    frame = pd.DataFrame({"File": [directory / "a.wav"], "Subject": [7], "Partition": "Testing", "Diagnosis": "ad"})
    assert summarise_recordings(load_corpus(frame)) == {"a": ("ad", "7", "test", None)}


def test_a_path_synonym_is_read_from_a_file(directory):
    assert summarise_recordings(load_corpus(write_text_file(directory, "m.csv", "File name;dx\na.wav;ad"))) == {
        "a": ("ad", None, "train", None)
    }


def test_canonical_column_takes_precedence(load_columns):
    corpus = load_columns({"speaker": ["p1", "p2"], "subject": ["x1", "x1"], "patient_id": ["y1", "y2"]})
    assert get_column(corpus, "speaker") == ["p1", "p2"]


def test_an_empty_canonical_column_is_filled_from_complementary_synonyms(load_columns):
    corpus = load_columns({"speaker": ["", ""], "subject_id": ["p1", "#N/A"], "patient_id": ["P1", "p2"]})
    assert get_column(corpus, "speaker") == ["p1", "p2"]


@pytest.mark.parametrize(("header", "expected"), [("is_test", ["test", "train"]), ("train", ["train", "test"])])
def test_a_boolean_flag_is_the_split(load_columns, header, expected):
    assert get_column(load_columns({header: ["TRUE", "FALSE"]}), "split") == expected


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"subject_id": ["1", "2"], "patient_id": ["2", "1"]}, "`subject_id` and `patient_id` could each be `speaker`"),
        ({"partition": ["train", "test"], "set": ["test", "test"]}, "could each be `split`, but they disagree"),
        ({"subject": ["cookie theft", "cat rescue"]}, "`subject` could be `speaker`, but its values are words"),
        ({"subject": ["t1", "t1", "t2", "t2"], "label": ["ad", "cn"] * 2}, "occur with several labels"),
        ({"patient": ["yes", "no"]}, "its values are boolean"),
    ],
)
def test_an_ambiguous_header_is_an_error(load_columns, columns, cause):
    with pytest.raises(InputError, match=cause):
        load_columns(columns)


@pytest.mark.parametrize(
    ("columns", "canonical", "note"),
    [
        ({"set": ["A", "B"]}, "split", "`set` is not read as `split`"),
        ({"group": ["A", "B"]}, "label", "`group` is not read as `label`"),
        ({"centre": ["x", "y"], "hospital": ["y", "y"]}, "site", "could each be `site`"),
        ({"participant": ["S1", "S1"], "turns": ["t.rttm"] * 2}, "speaker", "name in the segmentation file"),
    ],
)
def test_a_column_with_another_meaning_is_noted_and_not_used(load_columns, directory, columns, canonical, note):
    write_text_file(directory, "t.rttm", format_rttm(("S0", 0, 0.5), ("S1", 0.5, 1.5)))
    corpus = load_columns(columns)
    assert get_column(corpus, canonical) == [None, None]
    assert note in " ".join(corpus.notes)


def test_a_covariate_requested_by_its_synonym_is_listed_once(load_columns):
    assert load_columns({"gender": ["F", "M"]}, covariates=["Gender"]).covariates == ("gender",)


def test_spellings_of_one_sex_are_one_category(load_columns):
    corpus = load_columns({"sex": ["F", "female", "female", "M"]})
    assert get_column(corpus, "sex") == ["female", "female", "female", "M"]


@pytest.mark.parametrize("marker", ["#N/A", "#REF!", "#DIV/0!", "#NV", "Err:502", "NULL", "n/a", "?", "-", "-999"])
def test_a_marker_is_missing_in_every_column(load_columns, marker):
    corpus = load_columns({name: [*cells, marker, marker] for name, cells in CANONICAL_COLUMNS.items()})
    assert {name: get_column(corpus, name) for name in CANONICAL_COLUMNS} == {
        name: [*cells, None, None] for name, cells in CANONICAL_COLUMNS.items()
    }
    assert "`speaker` is read as missing in 2 row(s)" in " ".join(corpus.notes)


@pytest.mark.parametrize(
    ("column", "valid_cells", "codes"),
    [
        ("mmse", ["0", "30", "28,5"], ["999", "99", "-999", "-1", "31", "88"]),
        ("moca_total", ["12", "26"], ["95"]),
        ("age", ["66", "99", "88"], ["999", "-1", "888"]),
        ("age", ["800", "912"], ["9999"]),
        ("education", ["0", "12"], ["99", "-9", "NA"]),
        ("cdr", ["0", "0.5", "3"], ["-1", "99", "999.9"]),
        ("severity", ["12.5", "60", "99", "88"], ["999", "-99"]),
        ("z_score", ["-1", "-2.3", "0.4"], ["-999", "-9"]),
        ("change", ["-4", "-9", "-5", "2"], ["-99"]),
        ("label", ["0", "1"], ["-9", "UNK"]),
        ("mmse", ["22", "28"], ["not done", "TBD"]),
        ("label", ["-1", "1"], ["999", "NA"]),
        ("label", ["none", "mild"], ["-1", "unknown"]),
        ("label", ["+", "-"], ["?"]),
        ("site", ["NA", "EU"], ["#N/A"]),
        ("site", ["Leeds", "York"], ["NA"]),
        ("speaker", ["007", "NA", "#12", "999", "Nan"], ["-1"]),
    ],
)
def test_codes_are_removed_and_valid_values_are_kept(column, valid_cells, codes):
    assert filter_column(column, [*valid_cells, *codes]) == valid_cells


@given(st.lists(st.integers(0, 30), min_size=1), st.lists(st.sampled_from([999, 99, -999, -1, 9999])))
def test_codes_never_change_the_valid_mmse_values(scores, codes):
    assert filter_column("mmse", list(map(str, [*codes, *scores]))) == list(map(str, scores))


def test_codes_are_missing_in_a_score_selected_after_loading(load_columns):
    corpus = load_corpus(load_columns({"speaker": ["1", "2", "3"], "adas": [12, 999, 40]}), score="adas")
    assert [recording.score for recording in corpus] == [12, None, 40]


def test_another_scale_named_mmse_is_an_error(load_columns):
    with pytest.raises(InputError, match="outside its range of 0 to 30"):
        load_columns({"mmse": [85, 92, 28]})


def test_speakers_with_a_missing_id_are_not_merged(load_columns):
    assert len({recording.speaker for recording in load_columns({"speaker": ["#N/A"] * 3}, one_per_person=True)}) == 3


@pytest.mark.parametrize(
    "columns",
    [
        {"speaker": ["NA", "NA", "NA", "JB"]},
        {"speaker": ["NA", "NA", "JB", "JB"], "label": ["ad", "cn", "cn", "cn"]},
        {"speaker": ["NA", "NA", "p1", "p1", "p2", "p3"]},
        {"speaker": ["UNK", "UNK", "UNK", "p1"]},
        {"speaker": ["999", "999", "1", "2"]},
    ],
)
def test_an_id_that_could_merge_speakers_is_an_error(load_columns, columns):
    with pytest.raises(InputError, match="one speaker's id or a missing-value code"):
        load_columns(columns)


def test_the_initials_na_remain_one_speaker(load_columns):
    speakers = ["NA", "NA", "JB", "JB"]
    assert get_column(load_columns({"speaker": speakers, "label": ["ad", "ad", "cn", "cn"]}), "speaker") == speakers


@pytest.mark.parametrize(
    "text",
    [
        f"a.wav,ad,the boy took the {SENTINEL_WORD}",
        f"path,label,text\nthe boy took the {SENTINEL_WORD}.,a.wav,ad",
        f"path,text\nshe bought the {SENTINEL_WORD} from shop.com,a.wav",
        f"path,text\na.wav,the boy\n{SENTINEL_WORD}",
        f"path,text,turns\na.wav,well,{SENTINEL_WORD}",
        f"path,label,text\na.wav,he took the {SENTINEL_WORD}",
        f"path,speaker,text\na.wav,HE TOOK THE {SENTINEL_WORD} FROM THE JAR",
        f"path,split,text\na.wav,a big {SENTINEL_WORD}",
        f"path,he took the {SENTINEL_WORD},he took the {SENTINEL_WORD}\na.wav,1,2",
    ],
)
def test_a_misaligned_table_is_an_error_that_quotes_no_speech(directory, text):
    with pytest.raises(InputError) as error:
        load_corpus(write_text_file(directory, "m.csv", text))
    assert SENTINEL_WORD not in str(error.value)


def test_long_diagnoses_and_names_are_not_classified_as_speech(load_columns):
    columns = {"label": ["dementia of the Alzheimer type", "cn"], "speaker": ["Maria de la Cruz", "p2"]}
    assert get_column(load_columns(columns), "label") == columns["label"]
