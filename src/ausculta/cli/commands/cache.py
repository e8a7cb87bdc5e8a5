"""`ausculta cache`."""

from typing import Annotated

import typer

from ausculta.cli import options
from ausculta.cli.app import app


@app.command("cache")
def run_cache_command(
    clear: Annotated[bool, typer.Option("--clear", help="Delete every entry.")] = False,
    cache: options.CacheDirectory = None,
) -> None:
    """Show the size of the cache, which holds patients' features and transcripts, or clear it.

    Example: ausculta cache --clear
    """
    from ausculta.runtime.cache import Cache

    result_cache = Cache.from_directory(cache)
    entry_sizes = [entry.stat().st_size for entry in result_cache.list_entries()]
    if clear:
        result_cache.clear()
    print(
        f"{'Cleared ' if clear else ''}{len(entry_sizes)} entries, {sum(entry_sizes) / 1e6:.1f} MB, "
        f"in {result_cache.directory}"
    )
