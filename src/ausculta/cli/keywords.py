"""Translation of the Python keywords in library messages to command-line options."""

import functools
import re
from typing import Any

import typer.main

from ausculta.cli.app import app

KEYWORD_PATTERN = re.compile(r"`([a-z0-9_]+)=([^`\n]*)`")


def translate_keywords(message: str) -> str:
    """Replace each backticked `keyword=value` in `message` with its option.

    For example, `max_seconds=` becomes --max-seconds, `positive=case` becomes --positive case, and `harden=False`
    becomes --no-harden. A keyword that has no option is unchanged.
    """
    return KEYWORD_PATTERN.sub(_format_option, message)


@functools.cache
def get_options_by_keyword() -> dict[str, Any]:
    """Return the options of all commands by parameter name, which is the keyword of the public function."""
    root_command: Any = typer.main.get_command(app)
    parameters = (parameter for command in root_command.commands.values() for parameter in command.params)
    return {parameter.name: parameter for parameter in parameters if parameter.param_type_name == "option"}


def _format_option(match: re.Match[str]) -> str:
    keyword, value = match.groups()
    if (option := get_options_by_keyword().get(keyword)) is None:
        return match[0]
    if option.is_flag:
        return str(option.secondary_opts[0] if value == "False" and option.secondary_opts else option.opts[0])
    return f"{option.opts[0]} {value}" if value else str(option.opts[0])
