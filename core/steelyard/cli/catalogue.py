"""The command that shows the installed methods."""

import inspect

import click

from steelyard.cli.common import plugin_option
from steelyard.cli.flags import default_of
from steelyard.interfaces import INTERFACES
from steelyard.kinds import BY_INTERFACE
from steelyard.options import options_of
from steelyard.registry import Method, registry
from steelyard.study import method_class


@click.command()
@click.argument("name", required=False)
@plugin_option
def methods(name: str | None) -> None:
    """List the installed methods, or show one method's options."""
    page = click.HelpFormatter(max_width=100)
    if name is None:
        for kind in INTERFACES:
            if found := registry().of_kind(kind):
                with page.section(f"{kind.capitalize()}s"):
                    page.write_dl([(m.name, m.summary + " (default)" * m.default) for m in found])
    else:
        for method in registry().named(name):
            _describe(method, page)
    click.echo(page.getvalue().strip())
    for fault in registry().broken:
        click.echo(f"Warning: {fault}", err=True)


def _describe(method: Method, page: click.HelpFormatter) -> None:
    kind = BY_INTERFACE[method.kind]
    cls = method_class(kind, method.name)[1]
    used = [o for o in options_of(kind.options).values() if o.name in getattr(cls, "uses", ())]
    rows = []
    for option in [*options_of(cls).values(), *used]:
        needs = [needed for needed in getattr(cls, "requires", ()) if option.name in needed.split()]
        notes = filter(None, [option.expects, f"needs {needs[0]}" if needs else default_of(option)])
        rows.append((option.name, f"{option.help}  [{'; '.join(notes)}]".strip()))
    with page.section(f"{method.name} ({method.kind})"):
        page.write_text(inspect.getdoc(cls) or method.summary)
    if rows:
        with page.section("Options"):
            page.write_dl(rows)
