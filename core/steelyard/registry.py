"""Finding methods: by entry point and from plugin files, importing each on first use."""

import functools
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import attrs
import pluggy

from steelyard.errors import SteelyardError, UsageError, listing, suggestion
from steelyard.interfaces import INTERFACES

FILE_PREFIX = "steelyard_plugin_"  # of the modules that plugin files become
hookimpl = pluggy.HookimplMarker("steelyard")


@attrs.frozen
class Method:
    """A method's entry in the registry. `target` is its class, or `"module:Class"`."""

    kind: str = attrs.field(validator=attrs.validators.in_(list(INTERFACES)))
    name: str
    target: type | str
    summary: str = attrs.field()
    default: bool = False

    @summary.default
    def _first_line_of_docstring(self) -> str:
        text = "" if isinstance(self.target, str) else self.target.__doc__ or ""
        return text.strip().partition("\n")[0]


class _Hooks:
    @pluggy.HookspecMarker("steelyard")
    def steelyard_methods(self) -> Iterable[Method]:
        """Return the methods that this plugin offers."""
        raise NotImplementedError


class Registry:
    """The installed methods. A broken plugin is noted in `broken` and stops nothing else."""

    def __init__(self) -> None:
        from importlib.metadata import entry_points  # slow to import, and `--help` can do without

        self._manager = pluggy.PluginManager("steelyard")
        self._manager.add_hookspecs(_Hooks)
        self.methods: list[tuple[Method, str]] = []  # each with the plugin that it came from
        self.broken: list[str] = []
        self._classes: dict[Method, type] = {}
        for point in entry_points(group="steelyard"):
            try:
                self.add(point.value, point.load)
            except SteelyardError as error:
                self.broken.append(str(error))

    def add(self, origin: str, load: Callable[[], object]) -> None:
        """Register one plugin and call its hook alone, so that a failure is known to be its own."""
        if any(origin == known for _, known in self.methods):
            return
        try:
            plugin = load()
            self._manager.register(plugin, origin)
            others = self._manager.get_plugins() - {plugin}
            answers = self._manager.subset_hook_caller("steelyard_methods", others)()
            methods = [method for answer in answers for method in answer]
            if not methods or not all(isinstance(method, Method) for method in methods):
                raise TypeError("it needs a steelyard_methods hook that returns sy.Method entries")
        except Exception as error:
            self._manager.unregister(name=origin)
            raise SteelyardError(
                f"plugin {origin} could not be loaded: {type(error).__name__}: {error}"
            ) from error
        self.methods += [(method, origin) for method in methods]

    def of_kind(self, kind: str) -> list[Method]:
        return [method for method, _ in self.methods if method.kind == kind]

    def named(self, name: str, kind: str | None = None) -> list[Method]:
        """The methods with this name, of one kind or of any."""
        methods = [method for method, _ in self.methods if kind in (None, method.kind)]
        if not (found := [method for method in methods if method.name == name]):
            hint = suggestion(name, (method.name for method in methods))
            raise UsageError(
                "\n".join([f"there is no {kind or 'method'} {name!r}; {hint}", *self.broken])
            )
        return found

    def find(self, kind: str, name: str | None) -> Method:
        """The method with this name, or the kind's default."""
        if name is None:
            found = [method for method in self.of_kind(kind) if method.default]
        else:
            found = self.named(name, kind)
        wanted = f"default {kind}" if name is None else f"{kind} {name!r}"
        if len(found) > 1:
            origins = listing([origin for method, origin in self.methods if method in found])
            raise SteelyardError(f"{origins} each offer a {wanted}; rename or remove one")
        if not found:
            raise UsageError("\n".join([f"there is no {wanted}; name a method", *self.broken]))
        return found[0]

    def load(self, method: Method) -> type:
        """Import a method's class."""
        if method not in self._classes:
            target: Any = method.target
            try:
                self._classes[method] = (
                    pkgutil.resolve_name(target) if isinstance(target, str) else target
                )
            except Exception as error:
                raise SteelyardError(
                    f"{method.kind} {method.name!r} could not be loaded from {target}: {error}"
                ) from error
        return self._classes[method]


@functools.cache
def registry() -> Registry:
    return Registry()


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Run a Python file and make the methods that it offers available by name."""
    file = Path(path).resolve()

    def load() -> object:
        spec = importlib.util.spec_from_file_location(FILE_PREFIX + file.stem, file)
        if spec is None or spec.loader is None:
            raise ImportError("it is not a .py file")
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    registry().add(str(file), load)
