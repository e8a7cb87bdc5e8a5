"""`ausculta check`."""

from pathlib import Path
from typing import Annotated

import typer

from ausculta.cli import options
from ausculta.cli.app import app
from ausculta.cli.dispatch import run_workflow
from ausculta.cli.keywords import translate_keywords
from ausculta.core.errors import raise_if_errors


@app.command("check")
def run_check_command(
    data: options.Data,
    positive: Annotated[
        str | None, typer.Option("--positive", help="The label of the cases, for the cohort table.")
    ] = None,
    negative: options.Negative = None,
    score: options.Score = None,
    covariates: options.Covariates = None,
    one_per_person: options.OnePerPerson = False,
    participant: options.Participant = None,
    measures: Annotated[
        bool,
        typer.Option(
            "--measures/--no-measures", help="Decode the audio to measure noise (SNR), reverberation (SRMR) and level."
        ),
    ] = True,
    manifest: Annotated[
        Path | None, typer.Option("--write-manifest", help="Write DATA as an editable CSV manifest.")
    ] = None,
    cache: options.CacheDirectory = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    quiet: options.Quiet = False,
) -> None:
    """Validate and summarise DATA, and print the cohort table.

    Example: ausculta check recordings --write-manifest manifest.csv
    """
    from ausculta.workflows.check import check_corpus

    result = run_workflow(check_corpus, locals())
    print(translate_keywords(str(result)))
    raise_if_errors("DATA cannot be used for a study", result.problems)
