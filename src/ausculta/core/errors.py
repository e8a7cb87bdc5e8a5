"""The user-facing exception, and helpers that raise it."""

import importlib
import sys
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class InputError(ValueError):
    """Invalid input. The message states the cause and the remedy, and never quotes a patient's speech."""


def raise_if_errors(heading: str, error_messages: Sequence[str]) -> None:
    """Raise one `InputError` that lists all `error_messages` under `heading`, unless there are none.

    The user can then correct all errors before the next run.
    """
    if error_messages:
        raise InputError("\n  ".join([f"{heading}:", *error_messages]))


def map_collecting_errors(heading: str, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `function(item)` for each of `items`.

    Raises:
        InputError: After all calls, if any raised `InputError`. It lists every message under `heading`.
    """
    results, error_messages = [], []
    for item in items:
        try:
            results.append(function(item))
        except InputError as error:
            error_messages.append(str(error))
    raise_if_errors(heading, error_messages)
    return results


def format_install_command(extra: str) -> str:
    """Return the pip command that installs `extra` for the running interpreter.

    Any other interpreter would try to download Ausculta itself from the package index.
    """
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return f'{python} -m pip install "ausculta[{extra}]"'


def import_extra(module: str, extra: str) -> ModuleType:
    """Import and return the optional dependency `module`.

    Raises:
        InputError: If the import fails. The message contains the command that installs `extra`.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"The optional dependency {module} failed to import ({error}). Run: {format_install_command(extra)}"
        ) from error
