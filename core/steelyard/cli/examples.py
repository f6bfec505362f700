"""The command that lists and copies the bundled examples."""

import itertools
import shutil
import tomllib
from pathlib import Path
from typing import Any

import click

from steelyard.errors import SteelyardError, UsageError, suggestion

_PACKAGE = Path(__file__).parents[1]


@click.command()
@click.argument("name", required=False)
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
def example(name: str | None, folder: Path | None) -> None:
    """List the bundled examples, or copy one with its data to DIR, or else to NAME."""
    # The examples are inside this package in a wheel, and at the top of a checkout.
    source = (_PACKAGE if (_PACKAGE / "examples").exists() else _PACKAGE.parents[1]) / "examples"
    texts = {path.stem: path.read_text(encoding="utf-8") for path in sorted(source.glob("*.toml"))}
    if name is None:
        page = click.HelpFormatter(max_width=100)
        page.write_dl([(key, _purpose(text)) for key, text in texts.items()])
        click.echo(f"{page.getvalue()}\nCopy one with: steelyard example NAME DIR")
        return
    if name not in texts:
        raise UsageError(f"there is no example {name!r}; {suggestion(name, texts)}")
    study, folder = tomllib.loads(texts[name]), folder or Path(name)
    files = [f"{name}.toml", "data/SOURCES.md", *_data_files(study)]
    _copy(files, source, folder)
    command = "compare" if "compare" in study else "run"
    click.echo(f"Copied. Next: steelyard {command} {folder / files[0]} --out {folder / 'results'}")


def _purpose(text: str) -> str:
    """The first paragraph of the comment at the top."""
    lines = itertools.takewhile(lambda line: line.startswith("# "), text.splitlines())
    return " ".join(line[2:] for line in lines)


def _copy(files: list[str], source: Path, folder: Path) -> None:
    try:
        for file in files:
            if (copy := folder / file).exists() and copy.read_bytes() != (
                source / file
            ).read_bytes():
                raise SteelyardError(f"{copy} already exists; choose another folder")
        (folder / "data").mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copyfile(source / file, folder / file)
    except OSError as error:
        raise SteelyardError(f"cannot write to {folder}: {error.strerror}") from None


def _data_files(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [file for item in items for file in _data_files(item)]
    return [value] if isinstance(value, str) and value.startswith("data/") else []
