"""Library messages name Python keywords, and the command line translates them to options."""

import ast
import re
from pathlib import Path

import pytest

import ausculta
from ausculta.cli import commands
from ausculta.cli.keywords import KEYWORD_PATTERN, get_options_by_keyword, translate_keywords
from ausculta.core.registry import import_submodules

import_submodules(commands)

SHELL_COMMAND_PATTERN = re.compile(r"`ausculta [^`]*`|: ausculta .*")


def find_strings(node):
    """Yield the string literals under `node`, except docstrings, with VALUE for each field of an f-string."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "VALUE" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from find_strings(child)


@pytest.fixture(scope="module")
def library_strings():
    package_directory = Path(ausculta.__file__).parent
    return [
        string
        for path in package_directory.rglob("*.py")
        if path.relative_to(package_directory).parts[0] not in ("cli", "report")
        for string in find_strings(ast.parse(path.read_text(encoding="utf-8")))
    ]


def test_library_messages_contain_no_options(library_strings):
    flags = {flag for option in get_options_by_keyword().values() for flag in (*option.opts, *option.secondary_opts)}
    assert "--max-seconds" in flags
    assert not [
        string
        for string in library_strings
        if flags.intersection(re.findall(r"--[a-z0-9-]+", SHELL_COMMAND_PATTERN.sub("", string)))
    ]


def test_every_keyword_in_library_messages_has_an_option(library_strings):
    keywords = {match[1] for string in library_strings for match in KEYWORD_PATTERN.finditer(string)}
    assert "accept_leak" in keywords
    assert keywords <= get_options_by_keyword().keys()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("`max_seconds=` must be 1.", "--max-seconds must be 1."),
        ("`accept_leak=True`", "--accept-leak"),
        ("`harden=False`", "--no-harden"),
        ("`positive=case`", "--positive case"),
        ("`positive=False`", "--positive False"),
        ("`backbones=`, `factors=`, `settings=`, `manifest=`", "--backbone, --factor, --set, --write-manifest"),
        ("`kinds=`, `methods=`, `recognisers=`, `models=`", "--kind, --method, --recogniser, --model"),
        ("`covariates=age`", "--covariate age"),
        ("The `participant` column and `blur=2`", "The `participant` column and `blur=2`"),
    ],
)
def test_keyword_is_translated_to_its_option(message, expected):
    assert translate_keywords(message) == expected
