"""The built-in methods. They register through the same hook as anyone else's."""

import tomllib
from pathlib import Path

import steelyard as sy

_HERE = Path(__file__).parent


@sy.hookimpl
def steelyard_methods() -> list[sy.Method]:
    # The catalogue is at the top of a checkout, and inside this package in a wheel.
    packaged = _HERE / "registry.toml"
    path = packaged if packaged.exists() else _HERE.parents[1] / "registry.toml"
    return [
        sy.Method(kind, name, **entry)
        for kind, methods in tomllib.loads(path.read_text(encoding="utf-8")).items()
        for name, entry in methods.items()
    ]
