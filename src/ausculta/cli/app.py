"""The Typer application on which the commands are registered."""

from typing import Annotated

import typer

from ausculta import __version__

# Tracebacks with local variables could show patients' words.
app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(__version__)
        raise typer.Exit


@app.callback()
def handle_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Train, audit and harden speech-based detectors, and protect recordings for sharing.

    A research tool, not a medical device. Start with: ausculta demo -o demo
    """
