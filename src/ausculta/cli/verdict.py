"""Printing of findings to standard output."""

import textwrap
from collections.abc import Iterable

from ausculta.report.finding import Finding


def print_findings(findings: Iterable[Finding]) -> None:
    """Print each finding's headline, followed by its detail and advice as an indented paragraph."""
    for finding in findings:
        print(f"{finding.headline}.")
        print(textwrap.fill(f"{finding.detail} {finding.advice}", 100, initial_indent="  ", subsequent_indent="  "))
