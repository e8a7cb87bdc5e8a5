"""`--config`: defaults for options, from a TOML file that several commands can share."""

import tomllib
from pathlib import Path
from typing import Any

import typer

from ausculta.core.errors import InputError


def apply_config(context: typer.Context, path: Path | None) -> None:
    """Set `context.default_map` from the TOML file `path`, unless it is None.

    A top-level key applies if the command has that option. The command's own table overrides the top level.

    Raises:
        InputError: If the file is unreadable, has an unknown command or option, or a list for a single-valued option.
    """
    if path is None:
        return
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"The config file {path} could not be read: {error}") from error
    root_command: Any = context.find_root().command
    options_by_command = {
        command_name: _get_options_by_flag(command) for command_name, command in root_command.commands.items()
    }
    tables = {command_name: table for command_name, table in content.items() if isinstance(table, dict)}
    shared_settings = {key: value for key, value in content.items() if key not in tables}
    if unknown_commands := tables.keys() - options_by_command.keys():
        raise InputError(f"{path}: there is no command {min(unknown_commands)!r}.")
    for key in shared_settings:
        if not any(_format_flag(key) in command_options for command_options in options_by_command.values()):
            raise InputError(f"{path}: there is no option {key!r}.")
    command_name = context.info_name or ""
    settings = {
        key: value for key, value in shared_settings.items() if _format_flag(key) in options_by_command[command_name]
    } | tables.get(command_name, {})
    context.default_map = {}
    for key, value in settings.items():
        if (option := options_by_command[command_name].get(_format_flag(key))) is None:
            raise InputError(f"{path}: `ausculta {command_name}` has no option {key!r}.")
        if isinstance(value, list) and not option.multiple:
            raise InputError(
                f"{path}: `ausculta {command_name}` takes one {key}. Put the list in another command's table."
            )
        context.default_map[option.name] = [value] if option.multiple and not isinstance(value, list) else value


def _get_options_by_flag(command: Any) -> dict[str, Any]:
    return {flag.lstrip("-"): option for option in command.params for flag in option.opts}


def _format_flag(key: str) -> str:
    return key.replace("_", "-")
