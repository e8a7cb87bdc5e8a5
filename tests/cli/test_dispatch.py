"""Each command's parameters match the keywords of its public function, to which they are forwarded by name."""

import inspect
import typing

import pytest
from typer.models import OptionInfo

import ausculta
from ausculta.cli import commands
from ausculta.cli.app import app
from ausculta.cli.dispatch import run_workflow
from ausculta.core.registry import import_submodules

import_submodules(commands)

CALLBACKS = {command.name: command.callback for command in app.registered_commands}
# By command: its public functions, and the parameters that the command handles itself.
WORKFLOWS = {
    "attack": (["attack_release", "attack_features"], {"words"}),
    "audit": (["audit_corpus"], {"max_flip_rate"}),
    "check": (["check_corpus"], set()),
    "compare": (["compare_methods"], {"words"}),
    "demo": (["run_demo"], set()),
    "features": (["extract_features"], set()),
    "fetch": (["fetch_models"], set()),
    "predict": (["predict_recordings"], set()),
    "protect": (["protect_features", "protect_corpus"], {"out", "features", "list_methods"}),
    "train": (["train_detector"], set()),
}


@pytest.mark.parametrize("command", WORKFLOWS)
def test_every_command_parameter_is_a_keyword(command):
    function_names, command_only_parameters = WORKFLOWS[command]
    keywords = {keyword for name in function_names for keyword in inspect.signature(getattr(ausculta, name)).parameters}
    assert (
        inspect.signature(CALLBACKS[command]).parameters.keys() - keywords - {"config", "quiet"}
        == command_only_parameters
    )


@pytest.mark.parametrize("command", CALLBACKS)
def test_option_strings_are_explicit(command):
    for name, annotation in typing.get_type_hints(CALLBACKS[command], include_extras=True).items():
        for option in getattr(annotation, "__metadata__", ()):
            # Inside Annotated, Typer stores the first option string as `default`.
            assert not isinstance(option, OptionInfo) or str(option.default).startswith("--"), name


def test_run_workflow_omits_none_and_forwards_falsy_values():
    def echo_arguments(*, backbone="default", layer=6, harden=True, recognisers=("whisper",), progress):
        return backbone, layer, harden, recognisers

    arguments = {"backbone": None, "layer": 0, "harden": False, "recognisers": ["ctc"], "quiet": True}
    assert run_workflow(echo_arguments, arguments, recognisers=()) == ("default", 0, False, ())
