"""`ausculta demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from ausculta.cli import options
from ausculta.cli.app import app
from ausculta.cli.dispatch import run_workflow
from ausculta.cli.verdict import print_findings


@app.command("demo")
def run_demo_command(
    out: Annotated[Path, typer.Option("--out", "-o", help="Output directory for the cohort and the reports.")] = Path(
        "demo"
    ),
    seed: options.Seed = 0,
    device: options.Device = "auto",
    cache: options.CacheDirectory = None,
    config: options.Config = None,
    quiet: options.Quiet = False,
) -> None:
    """Audit, harden, protect and attack a small synthetic cohort with a known confound.

    Example: ausculta demo -o demo
    """
    from ausculta.report.attack import audio_findings as attack_findings
    from ausculta.report.audit import findings as audit_findings
    from ausculta.workflows.demo import run_demo

    print("This is not dementia data: the voices are synthetic, and the cases have more noise by design.\n")
    result = run_workflow(run_demo, locals())
    print_findings(audit_findings.build_verdict(result.audit))
    print("\nThe recordings were then protected for sharing, and attacked.\n")
    print_findings(attack_findings.build_audio_findings(result.attack))
    print(f"\nOpen {shlex.quote(str(result.report))} in a browser.")
    print("For your own data: ausculta audit manifest.csv -o out --positive LABEL")
