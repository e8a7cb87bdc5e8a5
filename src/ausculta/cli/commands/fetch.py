"""`ausculta fetch`."""

from pathlib import Path
from typing import Annotated

import typer

from ausculta.cli import options
from ausculta.cli.app import app
from ausculta.cli.dispatch import run_workflow


@app.command("fetch")
def run_fetch_command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Output directory for the models.")],
    models: Annotated[
        list[str] | None, typer.Option("--model", help="Name of an additional model. Repeatable.")
    ] = None,
    quiet: options.Quiet = False,
) -> None:
    """Download the models into a directory that can be copied to an offline machine.

    Example: ausculta fetch models --model microsoft/wavlm-large
    """
    from ausculta.workflows.fetch import fetch_models

    print(*run_workflow(fetch_models, locals()), sep="\n")
    print(f"On the other machine, set AUSCULTA_MODELS to its copy of {folder}.")
