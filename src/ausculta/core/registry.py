"""Lookup by name of built-in components and of plugins that other packages provide through entry points."""

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Collection, Iterator, Mapping
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType
from typing import TypeVar

from ausculta.core.errors import InputError

Component = TypeVar("Component")

_GROUP_PREFIX = "ausculta."


class Registry(Mapping[str, Component]):
    """A read-only mapping from names to the built-ins of one kind, then to the entry points in `ausculta.<kind>`.

    A component is imported when it is looked up; listing names imports nothing. Every operation raises `InputError`
    if two providers use one name. Lookup raises `KeyError` for an unknown name, and `InputError` for a plugin that
    cannot be imported or fails validation.

    Args:
        kind: The suffix of the entry-point group, such as `extractors`.
        package: The package that contains the built-ins.
        builtins: The `module:attribute` of each built-in by name, with `module` relative to `package`.
        validate: Called with a plugin's name and object. It raises an exception to reject the plugin.
    """

    def __init__(
        self,
        kind: str,
        package: str,
        builtins: Mapping[str, str],
        validate: Callable[[str, Component], None] | None = None,
    ) -> None:
        self.group = _GROUP_PREFIX + kind
        self._builtins = {name: EntryPoint(name, f"{package}.{path}", self.group) for name, path in builtins.items()}
        self._validate = validate

    def __getitem__(self, name: str) -> Component:
        entry_point = self._collect_entry_points()[name]
        if name in self._builtins:
            return entry_point.load()
        try:
            component = entry_point.load()
            if self._validate:
                self._validate(name, component)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"The plugin {name!r} in {self.group} ({entry_point.value}, from {describe_provider(entry_point)}) "
                f"failed to load: {type(error).__name__}: {error}\nFix or uninstall that package."
            ) from error
        return component

    def __contains__(self, name: object) -> bool:
        return name in self._collect_entry_points()

    def __iter__(self) -> Iterator[str]:
        return iter(self._collect_entry_points())

    def __len__(self) -> int:
        return len(self._collect_entry_points())

    def _collect_entry_points(self) -> dict[str, EntryPoint]:
        providers = dict(self._builtins)
        for plugin in find_plugins():
            if plugin.group == self.group and (registered := providers.setdefault(plugin.name, plugin)) is not plugin:
                raise InputError(
                    f"The name {plugin.name!r} in {self.group} is registered by both {describe_provider(registered)} "
                    f"and {describe_provider(plugin)}. Rename the entry point, or uninstall its package."
                )
        return providers


@functools.cache
def find_plugins() -> tuple[EntryPoint, ...]:
    """Return the installed entry points of all `ausculta.*` groups, sorted by name. They are read once per process."""
    installed = entry_points()
    groups = [group for group in installed.groups if group.startswith(_GROUP_PREFIX)]
    plugins = [plugin for group in groups for plugin in installed.select(group=group)]
    return tuple(sorted(plugins, key=lambda plugin: (plugin.name, plugin.group)))


def describe_provider(entry_point: EntryPoint) -> str:
    """Return the name and version of the distribution that declares `entry_point`, or `ausculta` for a built-in."""
    return f"{entry_point.dist.name} {entry_point.dist.version}" if entry_point.dist else "ausculta"


def validate_plugin_name(name: str, declared_name: str, reserved_names: Collection[str] = ()) -> None:
    """Raise `ValueError` unless the entry point's `name` is the component's `declared_name` and is not reserved."""
    if name != declared_name:
        raise ValueError(f"the entry point is named {name!r}, but the component declares {declared_name!r}")
    if name in reserved_names:
        raise ValueError(f"the name {name!r} is reserved")


def import_submodules(package: ModuleType) -> None:
    """Import every module of `package`, for the registration that each performs on import."""
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")


def get_docstring_summary(plugin: object) -> str:
    """Return the first line of the docstring of `plugin`, which is shown to users."""
    return (inspect.getdoc(plugin) or "").partition("\n")[0]
