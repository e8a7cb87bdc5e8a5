"""The entry point, which registers the commands and converts exceptions to messages and exit codes."""

import atexit
import gc
import io
import signal
import sys

from ausculta.cli import commands
from ausculta.cli.app import app
from ausculta.cli.keywords import translate_keywords
from ausculta.core.errors import InputError
from ausculta.core.registry import import_submodules

EXIT_INVALID_INPUT = 2
EXIT_FAILURE = 1


def main(arguments: list[str] | None = None) -> None:
    """Run the command line with `arguments`, or with `sys.argv` if that is None, and exit."""
    import_submodules(commands)
    # Importing torch creates a million long-lived objects. Scanning them for cycles, also at exit, takes a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Labels and file names may not be encodable in the terminal.
    # A job scheduler's SIGTERM then removes temporary audio, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(arguments, prog_name="ausculta")
    except InputError as error:
        print(f"Error: {translate_keywords(str(error))}", file=sys.stderr)
        sys.exit(EXIT_INVALID_INPUT)
    except OSError as error:
        path_suffix = f" ({error.filename})" if error.filename else ""
        print(
            f"Error: {error.strerror or error}{path_suffix}. Earlier results are intact. "
            "Fix the cause and run the command again; it resumes from the cache.",
            file=sys.stderr,
        )
        sys.exit(EXIT_FAILURE)
    except MemoryError as error:
        print(f"Error: out of memory. {translate_keywords(str(error))}", file=sys.stderr)
        sys.exit(EXIT_FAILURE)
    except SystemExit as system_exit:
        if system_exit.code == 130:
            print("Interrupted. Run the same command again to resume from the cache.", file=sys.stderr)
        raise
