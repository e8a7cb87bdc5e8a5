"""The entry point of `python -m ausculta`."""

from ausculta.cli.main import main

main()
