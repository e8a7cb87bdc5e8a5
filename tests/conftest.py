"""Fixtures shared by all test directories."""

from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from ausculta.cli.main import main
from ausculta.protect.release.staged_release import StagedRelease
from ausculta.runtime.runner import open_runner

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

SHARED_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The directory of the open recordings. The test is skipped if it is absent."""
    if not SHARED_DATA_DIRECTORY.is_dir():
        pytest.skip("the open recordings are not in ../shared/data")
    return SHARED_DATA_DIRECTORY


@pytest.fixture
def runner(tmp_path):
    """A runner with an empty cache in `tmp_path`."""
    with open_runner(cache=tmp_path / "cache") as active_runner:
        yield active_runner


@pytest.fixture
def seeded_release(monkeypatch):
    """Fix the release secret, which no `seed` controls, so that statistical tests of a release are deterministic."""
    monkeypatch.setattr(
        "ausculta.protect.release.staged_release.StagedRelease",
        lambda *arguments: StagedRelease(*arguments[:-1], secret="seeded"),
    )


@dataclass
class CliResult:
    """The exit code, stdout and stderr of one command."""

    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture
def run_cli(capsys):
    """A function that runs the command line in this process and returns a `CliResult`."""

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return CliResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """The directory of a four-layer wav2vec 2.0 checkpoint with random weights."""
    from tests.reference_models import save_random_model

    return save_random_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def confounded_manifest(tmp_path_factory):
    """The manifest of a cohort whose cases differ from its controls by added noise alone."""
    from tests.cohorts import write_confounded_cohort

    return write_confounded_cohort(tmp_path_factory.mktemp("confounded"))
