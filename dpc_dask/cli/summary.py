"""What the command prints about a result."""

import json
import math
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table

from dpc_dask.readers.files import without_secrets
from dpc_dask.report import tables
from dpc_dask.result import Result


def print_summary(result: Result) -> None:
    """At the end of a run."""
    _print_outcome(result)
    for name, path in result.attrs["config"]["output"].items():
        if path is not None and name != "previous":
            click.echo(f"{'Result' if name == 'path' else name.capitalize()}: {without_secrets(path)}")


def print_info(result: Result) -> None:
    _print_outcome(result)
    click.echo("Settings:")
    for name, value in tables.settings(result.attrs).items():
        click.echo(f"  {name}: {value if value.isprintable() else repr(value)}")


def _print_outcome(result: Result) -> None:
    attrs, (columns, caption) = result.attrs, tables.short_table(result._stored)
    click.echo(tables.headline(attrs))
    table = Table(box=box.SIMPLE_HEAD, caption=caption or None, caption_justify="left")
    for heading in columns:
        table.add_column(heading, justify="right")
    for cells in zip(*columns.values(), strict=True):
        table.add_row(*cells)
    Console(highlight=False).print(table)
    for title, line in tables.outcomes(result._stored).items():
        click.echo(f"{title}: {line}")
    click.echo(
        "Seconds: " + ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in attrs["timings"].items())
    )
    if attrs["reused"]:
        click.echo("Reused: " + ", ".join(attrs["reused"]))


def print_json(result: Result) -> None:
    clusters = {name: getattr(result, name) for name in ("cluster", "size", "halo_size")}
    facts = result.attrs | {"clusters": _records(clusters | {"center": result.centers})}
    if result.affinity is not None:
        facts["affinity"] = result.affinity.attrs | {"exemplars": result.affinity.exemplars.tolist()}
    if result.lineage is not None:
        facts["lineage"] = _records(result.lineage)
    click.echo(json.dumps(_printable(facts), indent=2))


def _records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    lines = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, line, strict=True)) for line in lines]


def _printable(value: Any) -> Any:
    """Valid JSON, without the passwords and signatures of URLs."""
    if isinstance(value, dict):
        return {name: _printable(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_printable, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return without_secrets(value) if isinstance(value, str) else value
