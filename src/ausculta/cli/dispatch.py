"""Forwarding of a command's arguments to its public function."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ausculta.cli.progress import show_progress

Result = TypeVar("Result")


def run_workflow(workflow: Callable[..., Result], arguments: Mapping[str, Any], **overrides: object) -> Result:
    """Call `workflow` with a progress display and with each argument that matches one of its keywords.

    Args:
        workflow: A public function. Its own default applies to an argument that is None.
        arguments: The command's `locals()`, which include `quiet`.
        overrides: Values that replace or extend `arguments`.
    """
    values = {**arguments, **overrides}
    keywords = {name: values[name] for name in inspect.signature(workflow).parameters if values.get(name) is not None}
    with show_progress(arguments["quiet"]) as progress:
        return workflow(**keywords, progress=progress)
