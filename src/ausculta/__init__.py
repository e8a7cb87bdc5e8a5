"""Train, audit and harden speech-based detectors, and protect recordings for sharing.

Each command has a public function. The functions are imported lazily, so that `ausculta --help` starts quickly.
"""

from typing import TYPE_CHECKING, Any

from ausculta.core.errors import InputError as InputError

__version__ = "0.3.0"

if TYPE_CHECKING:
    from ausculta.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        import importlib
        import importlib.util

        # `from ausculta import stats` calls this hook before it imports the subpackage.
        if not name.startswith("__") and importlib.util.find_spec(f"{__name__}.{name}") is None:
            api = importlib.import_module(f"{__name__}.api")
            if name in api.__all__:
                return getattr(api, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        from ausculta import api

        return [*api.__all__, "InputError", "__version__"]
