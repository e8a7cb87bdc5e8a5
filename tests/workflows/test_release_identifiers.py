"""Identifiers in DATA, from `check --write-manifest` through `protect` to `attack`."""

import json

import numpy as np
import pandas as pd
import pytest

from ausculta.audio.write import write_wav
from tests.voices import synthesise_tones

NAMES = ("Marsh", "Singh", "Okoro", "Novak", "Rossi", "Weber")


def create_patient_directories(directory, names, visit_count=2):
    rng = np.random.default_rng(0)
    for name in names:
        (directory / name).mkdir(parents=True)
        for visit in range(visit_count):
            segments = [(rng.uniform(0.3, 0.6), frequency_hz) for frequency_hz in (rng.uniform(100, 250), 0, 150)]
            write_wav(directory / name / f"visit{visit}.wav", synthesise_tones(*segments))
    return directory


def write_manifest(directory, **columns):
    create_patient_directories(directory, NAMES)
    rows = [(f"{name}/visit{visit}.wav", name) for name in NAMES for visit in range(2)]
    pd.DataFrame(rows, columns=["path", "speaker"]).assign(**columns).to_csv(directory / "data.csv", index=False)
    return directory / "data.csv"


@pytest.fixture
def run_protect(run_cli, tmp_path):
    return lambda corpus_path, *options: run_cli(
        "protect", corpus_path, "-o", tmp_path / "release", "--key", tmp_path / "key.csv", *options
    )


@pytest.mark.parametrize("names", [NAMES[:1], NAMES[:2], ("control", *NAMES[:2]), ("17", "23"), ("MRN0_AD", "MRN1_CN")])
@pytest.mark.parametrize("speaker_mode", ["absent", "declared", "one per recording"])
def test_patient_directories_are_not_released_as_labels(run_cli, run_protect, tmp_path, names, speaker_mode):
    corpus_path, manifest_path = (
        create_patient_directories(tmp_path / "data", names, visit_count=3),
        tmp_path / "data.csv",
    )
    run_cli("check", corpus_path, "--write-manifest", manifest_path, "--no-measures")
    if speaker_mode == "declared":
        manifest = pd.read_csv(manifest_path, dtype=str)
        manifest.assign(speaker="id" + manifest["label"].rank().astype(str)).to_csv(manifest_path, index=False)
    cli_result = run_protect(manifest_path, "--features", *["--one-per-person"] * (speaker_mode == "one per recording"))
    assert "`label` is omitted" in cli_result.stderr
    assert "label" not in pd.read_csv(tmp_path / "release/manifest.csv")


@pytest.mark.parametrize("options", [(), ("--features",)])
def test_protect_names_every_identifying_column_without_quoting_cells(run_protect, tmp_path, options):
    columns = {
        "label": np.repeat([f"MRN{index}_AD" for index in range(6)], 2),
        "patient_name": np.repeat([f"Joanna {name}" for name in reversed(NAMES)], 2),
        "mrn": np.repeat(4_820_193 + np.arange(6), 2),
        "dob": "1945-03-12",
        "notes": "lives with her daughter above the bakery",
        "filename": [f"tape{index}.wav" for index in range(12)],
    }
    manifest_path = write_manifest(tmp_path / "data", mmse=range(15, 27), **columns)
    cli_result = run_protect(manifest_path, *options, *(f"--keep={column}" for column in [*columns, "mmse"]))
    assert cli_result.exit_code == 2
    assert [column for column in [*columns, "mmse"] if f"`{column}`" in cli_result.stderr] == list(columns)
    assert not any(cell in cli_result.stderr for cell in ("MRN0", "Joanna", "48201", "1945", "bakery", "tape"))
    assert not (tmp_path / "release").exists()


@pytest.mark.usefixtures("seeded_release")
def test_attack_reports_identifier_in_released_manifest_and_excluded_class(run_cli, run_protect, tmp_path):
    manifest_path = write_manifest(tmp_path / "data", label=["control", "AD"] * 6)
    write_wav(tmp_path / "data/extra.wav", synthesise_tones((0.5, 120), (0.4, 0), (0.5, 130)))
    manifest_path.write_text(manifest_path.read_text() + "extra.wav,Dubois,MCI\n")
    run_protect(manifest_path, "--features")
    released_path = tmp_path / "release/manifest.csv"
    pd.read_csv(released_path).assign(dob="1945-03-12").to_csv(released_path, index=False)
    options = ("--key", tmp_path / "key.csv", "-o", tmp_path / "out", "--positive", "AD", "--negative", "control")
    cli_result = run_cli("attack", manifest_path, tmp_path / "release", *options)
    summary, report_html = (
        json.loads((tmp_path / "out/summary.json").read_text()),
        (tmp_path / "out/report.html").read_text(),
    )
    assert cli_result.stdout.startswith("Conclusion: this release is not protected")
    assert (summary["voice"]["reason"], summary["identifying_columns"]) == ("identifiers", {"dob": "contains dates"})
    assert "1945-03-12" not in report_html + cli_result.stdout
    assert summary["exclusions"][0] in report_html
