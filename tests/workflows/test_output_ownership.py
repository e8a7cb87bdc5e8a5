"""A command replaces only its own unedited output."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ausculta import InputError, fetch_models
from ausculta.report.page import write_report
from ausculta.workflows.outputs import prepare_report_directory, prepare_table_file, write_output_table
from tests.crash_states import read_tree, record_crash_states, restore_tree
from tests.stored_releases import AUDIO_FIXTURE, SOURCE_MANIFEST

USER_MANIFEST = "path,speaker,label,missing\nother.wav,s1,case,\n"
REPORT_FILES = ["report.html", "summary.json", "tables/accuracy.csv", "tables/accuracy.tex", "figures/flips.pdf"]
ATTACK_ARGUMENTS = ["attack", SOURCE_MANIFEST, AUDIO_FIXTURE / "release", "--key", AUDIO_FIXTURE / "key.csv"]


def run_table_command(path, command="features", value=1):
    prepare_table_file(path, [], command=command)
    write_output_table(pd.DataFrame({"value": [value]}), path, command=command)


def run_report_command(directory, command="audit", table_names=("accuracy",), page="page"):
    prepare_report_directory(directory, [], command=command)
    tables = {name: pd.DataFrame({"value": [page]}) for name in table_names}
    write_report(directory, page_html=page, summary={}, tables=tables, figures={}, latex_tables={}, command=command)


def create_user_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(USER_MANIFEST)
    return path


@pytest.mark.parametrize(("name", "read_table"), [("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)])
def test_rerun_replaces_recorded_table(tmp_path, name, read_table):
    run_table_command(tmp_path / name, value=1)
    run_table_command(tmp_path / name, value=2)
    assert read_table(tmp_path / name)["value"].tolist() == [2]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_table_of_other_command_is_rejected(tmp_path, name):
    run_table_command(tmp_path / name, "features")
    with pytest.raises(InputError, match="not a recorded output of `ausculta predict`"):
        prepare_table_file(tmp_path / name, [], command="predict")


@given(st.binary(min_size=1))
def test_edited_table_is_rejected(tmp_path_factory, suffix):
    run_table_command(path := tmp_path_factory.mktemp("edited") / "out.csv")
    path.write_bytes(path.read_bytes() + suffix)
    with pytest.raises(InputError, match="was modified"):
        prepare_table_file(path, [], command="features")


@pytest.mark.parametrize("record", ["", "[]", '{"command": "features", "sha256": 1}', '{"sha256": {}}'])
def test_corrupt_ownership_record_prevents_replacement(tmp_path, record):
    run_table_command(tmp_path / "out.csv")
    (tmp_path / ".out.csv.ausculta").write_text(record)
    with pytest.raises(InputError, match="not a recorded output"):
        run_table_command(tmp_path / "out.csv")


def test_empty_file_is_replaced(tmp_path):
    (tmp_path / "out.csv").touch()
    run_table_command(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "value\n1\n"


def test_file_created_during_run_is_preserved(tmp_path):
    prepare_table_file(tmp_path / "out.csv", [], command="features")
    create_user_file(tmp_path / "out.csv")
    with pytest.raises(InputError, match="not a recorded output"):
        write_output_table(pd.DataFrame(), tmp_path / "out.csv", command="features")
    assert read_tree(tmp_path) == {"out.csv": USER_MANIFEST.encode()}


@pytest.mark.parametrize("name", REPORT_FILES)
def test_unrelated_file_in_report_directory_is_rejected(tmp_path, name):
    create_user_file(tmp_path / name)
    with pytest.raises(InputError, match="not a recorded output"):
        prepare_report_directory(tmp_path, [], command="audit")


@pytest.mark.parametrize("name", REPORT_FILES[:3])
def test_edited_report_is_rejected(tmp_path, name):
    run_report_command(tmp_path)
    create_user_file(tmp_path / name)
    with pytest.raises(InputError, match="was modified"):
        prepare_report_directory(tmp_path, [], command="audit")


def test_report_of_other_command_is_rejected(tmp_path):
    run_report_command(tmp_path, "attack")
    with pytest.raises(InputError, match="not a recorded output of `ausculta audit`"):
        prepare_report_directory(tmp_path, [], command="audit")


def test_rerun_deletes_stale_tables_and_preserves_user_files(tmp_path):
    run_report_command(tmp_path, table_names=["accuracy", "sites"])
    create_user_file(tmp_path / "tables" / "notes.csv")
    run_report_command(tmp_path, table_names=["accuracy"])
    assert sorted(path.name for path in tmp_path.glob("tables/*")) == ["accuracy.csv", "notes.csv"]


def test_new_table_does_not_replace_user_file(tmp_path):
    run_report_command(tmp_path)
    create_user_file(tmp_path / "tables" / "sites.csv")
    expected = read_tree(tmp_path)
    with pytest.raises(InputError, match=r"sites\.csv"):
        run_report_command(tmp_path, table_names=["accuracy", "sites"], page="new")
    assert read_tree(tmp_path) == expected


def test_ownership_record_cannot_delete_file_outside_report(tmp_path):
    run_report_command(tmp_path / "out")
    (outside_path := tmp_path / "report.html").write_text("page")
    record = json.loads((record_path := tmp_path / "out" / ".report.html.ausculta").read_text())
    record["sha256"] |= dict.fromkeys(["../report.html", outside_path.as_posix()], record["sha256"]["report.html"])
    record_path.write_text(json.dumps(record))
    run_report_command(tmp_path / "out")
    assert outside_path.exists()


def test_report_is_replaced_after_kill_at_every_step(tmp_path):
    run_report_command(tmp_path, table_names=["accuracy", "sites"], page="first")
    for state in record_crash_states(tmp_path, lambda: run_report_command(tmp_path, page="second")):
        restore_tree(tmp_path, state)
        run_report_command(tmp_path, page="third")
        assert read_tree(tmp_path / "tables") == {"accuracy.csv": b"value\nthird\n"}


@pytest.mark.parametrize(
    ("arguments", "output_name", "name"),
    [
        (["features", SOURCE_MANIFEST], "manifest.csv", "manifest.csv"),
        (["features", SOURCE_MANIFEST], "table.parquet", "table.parquet"),
        (["predict", AUDIO_FIXTURE.with_name("detector-format-1"), SOURCE_MANIFEST], "mine.csv", "mine.csv"),
        (["audit", "MANIFEST", "--positive", "case"], "out", "out/summary.json"),
        (ATTACK_ARGUMENTS, "out", "out/tables/privacy.csv"),
        (["compare", "MANIFEST", "--halves"], "out", "out/report.html"),
        (["demo"], "out", "out/report.html"),
        (["demo"], "out", "out/attack/summary.json"),
    ],
)
def test_command_rejects_unrelated_file_before_computation(
    run_cli, confounded_manifest, tmp_path, arguments, output_name, name
):
    path = create_user_file(tmp_path / name)
    arguments = [confounded_manifest if argument == "MANIFEST" else argument for argument in arguments]
    cli_result = run_cli(*arguments, "-o", tmp_path / output_name, "--cache", tmp_path / "cache")
    assert (cli_result.exit_code, "not a recorded output" in cli_result.stderr) == (2, True)
    assert path.read_text() == USER_MANIFEST
    assert not (tmp_path / "cache").exists()


def test_features_command_replaces_recorded_output(run_cli, tmp_path):
    command = ["features", SOURCE_MANIFEST, "-o", tmp_path / "features.csv", "--kind", "prosody"]
    assert [run_cli(*command).exit_code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("name", ["lab/second", "lab/second/notes.txt"])
def test_fetch_rejects_unrelated_path_before_download(tmp_path, monkeypatch, name):
    monkeypatch.setattr("ausculta.workflows.fetch.download_snapshot", lambda _: pytest.fail("a download started"))
    create_user_file(tmp_path / name)
    with pytest.raises(InputError, match="already exists"):
        fetch_models(tmp_path, ["lab/first", "lab/second"])
