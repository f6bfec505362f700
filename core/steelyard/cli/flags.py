"""Command-line flags made from options classes, and their text turned into values."""

import contextlib
import tomllib
import typing
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import click

from steelyard.errors import UsageError
from steelyard.options import Option, Source, alternatives, parser_of


def flag_of(option: Option) -> str:
    return "--" + option.name.replace("_", "-")


def default_of(option: Option) -> str:
    """An option's default in words, or nothing where it is simply not given."""
    if option.required:
        return "required"
    if option.default in (None, ()) or isinstance(option.default, attrs.Factory):  # type: ignore[arg-type]
        return ""
    return f"default {option.default}"


def click_option(option: Option) -> click.Option:
    text = option.help + (f"  [{note}]" if (note := default_of(option)) else "")
    flag = flag_of(option)
    if alternatives(option.type) == [bool]:
        return click.Option([f"{flag}/--no-{flag[2:]}", option.name], default=None, help=text)
    return click.Option([flag, option.name], multiple=True, metavar=_metavar(option), help=text)


def _metavar(option: Option) -> str:
    words = {int: "N", float: "X", str: "TEXT", Source: "FILE"}

    def word(hint: Any) -> str:
        arguments = typing.get_args(hint)
        if typing.get_origin(hint) is typing.Literal:
            return "|".join(map(str, arguments))
        if typing.get_origin(hint) in (tuple, list):
            items = arguments if len(arguments) > 1 else (*arguments, ...)
            return ",".join("..." if item is ... else word(item) for item in items)
        return "NAME=VALUE" if typing.get_origin(hint) is dict else words.get(hint, "VALUE")

    return "|".join(dict.fromkeys(map(word, alternatives(option.type))))


def _members(hint: Any, *containers: type) -> list[Any]:
    return [member for member in alternatives(hint) if typing.get_origin(member) in containers]


def _is_list(option: Option) -> bool:
    return bool(_members(option.type, tuple, list))


def _holds_tables(option: Option) -> bool:
    items = typing.get_args(option.type)[:1] if typing.get_origin(option.type) is tuple else ()
    return any(_members(item, dict) for item in items)


def literal(text: str) -> Any:
    """What the text would be in a config file, or else the text itself."""
    with contextlib.suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"value = {text}")["value"]
    with contextlib.suppress(ValueError):
        return float(text) if text.lstrip("+-").startswith(".") else text
    return text


def value_of(option: Option, given: Sequence[str] | bool) -> Any:
    """The first reading of a flag's text that suits its option. Lists repeat it or use commas."""
    if isinstance(given, bool):
        return given
    one_table = len(given) == 1 and isinstance(literal(given[0]), dict)
    if Source in alternatives(option.type) and len(given) == 1 and not one_table:
        return given[0]
    if _members(option.type, dict) and not one_table and (pairs := _pairs(option, given)):
        return option.checked(pairs)
    if _holds_tables(option):  # their text has commas of its own, so the flag is repeated instead
        found = [literal(text) for text in given]
        return option.checked(
            [item for own in found for item in (own if isinstance(own, list) else [own])]
        )
    readings = _readings(option, given)
    for reading in readings:
        with contextlib.suppress(TypeError):
            return option.convert(reading)
    return option.checked(readings[0])


def _pairs(option: Option, given: Sequence[str]) -> dict[str, Any]:
    """A table given as `name=value`, once for each entry; or nothing, if it is not given so."""
    if any(text.startswith("{") for text in given):
        raise UsageError(f"{flag_of(option)} takes name=value, or a table as in a config file")
    if not any("=" in text for text in given):
        return {}
    if not all("=" in text for text in given):
        raise UsageError(f"{flag_of(option)} takes name=value every time, or never")
    hint = typing.get_args(_members(option.type, dict)[0])[1]
    entry = attrs.evolve(option, type=hint, convert=parser_of(hint)[1])
    texts: dict[str, list[str]] = {}
    for key, _, text in (text.partition("=") for text in given):
        texts.setdefault(key.strip(), []).append(text.strip())
    return {key: value_of(entry, own) for key, own in texts.items()}


def _readings(option: Option, given: Sequence[str]) -> list[Any]:
    """What the text could mean, likeliest first."""
    if not _is_list(option):
        if len(given) > 1:
            raise UsageError(f"{flag_of(option)} is given more than once")
        return [literal(given[0]), given[0]]
    items = [item.strip() for text in given for item in text.split(",")]
    readings = [[literal(item) for item in items], items]
    whole = literal(given[0])
    if len(given) == 1 and (len(items) == 1 or not isinstance(whole, str)):
        return [whole, *readings]
    return readings


def settings_of(
    _context: click.Context, _parameter: click.Parameter, texts: tuple[str, ...]
) -> dict[str, Any]:
    """What `--set` was given."""
    changes = {}
    for text in texts:
        key, equals, given = (part.strip() for part in text.partition("="))
        if not equals:
            raise click.BadParameter(f"{text!r} must look like calibrate.method=raking")
        value = literal(given)
        if value == given and "," in given and not {"where", "derive"} & {*key.split(".")[1:]}:
            value = [literal(item.strip()) for item in given.strip("[]").split(",")]
        changes[key] = value if given else None
    return changes


def joined_numbers(arguments: Sequence[str], options: Iterable[Option]) -> list[str]:
    """Let `--bounds 0.5 2` stand for `--bounds 0.5,2`."""
    lists = {flag_of(option) for option in options if _is_list(option)}
    joined: list[str] = []
    for argument in arguments:
        if len(joined) > 1 and joined[-2] in lists and isinstance(literal(argument), int | float):
            joined[-1] += f",{argument}"
        else:
            joined.append(argument)
    return joined
