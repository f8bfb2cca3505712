"""The subcommands that run jobs."""

import re
from typing import Any

import click

from dpc_dask.errors import InputError

_COMPUTE = "scheduler", "workers", "memory", "work_dir"

_changes = click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change a setting, such as centers.n_clusters=5.",
)


@click.command()
@click.argument("config")
@_changes
def run(config: str, changes: tuple[str, ...]) -> None:
    """Cluster the points that CONFIG names.

    An interrupted run goes on where it stopped, and every stage whose input and settings are
    unchanged is reused.

    \b
      dpc-dask run config.yaml
      dpc-dask run config.yaml --set centers.n_clusters=12 --set compute.memory=2GB
    """
    from dpc_dask import api
    from dpc_dask.cli.progress import showing_progress
    from dpc_dask.cli.summary import print_summary

    with showing_progress() as progress:
        result = api.run(config, changes, progress)
    print_summary(result)


@click.command()
@click.argument("config")
@_changes
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def plan(config: str, changes: tuple[str, ...], as_json: bool) -> None:
    """Check CONFIG and its input, and say what the run needs. Nothing is written.

    \b
      dpc-dask plan config.yaml
      dpc-dask plan config.yaml --set compute.memory=2GB --json
    """
    import dataclasses
    import json

    from rich.filesize import decimal as size

    from dpc_dask import api

    needs = api.plan(config, changes)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(needs), indent=2))
        return
    free = "" if needs.free_disk_bytes is None else f", of {size(needs.free_disk_bytes)} free"
    lines = [
        f"Input:   {'' if needs.exact_rows else 'about '}{needs.rows:,} rows, {needs.columns:,} column(s)",
        f"Blocks:  {needs.blocks:,} of about {needs.block_rows:,} rows, on {needs.workers} worker(s)",
        f"Memory:  at most {size(needs.memory_bytes)}, of {size(needs.memory_budget_bytes)} allowed",
        f"Disk:    at most {size(needs.disk_bytes)} for scratch data and the result{free}",
    ]
    click.echo("\n".join([*lines, *needs.notes]))


@click.command()
@click.argument("result")
@click.argument("data")
@click.option("-o", "--output", required=True, metavar="OUT.zarr", help="The Zarr group to write.")
@click.option("--array", help="The array inside a Zarr group or an HDF5 file.")
@click.option("--columns", metavar="A,B", help="The coordinates, by name or by position from 0.")
@click.option("--id", help="A column that is carried to the output.")
@click.option("--invalid", type=click.Choice(["error", "skip"]), help="What rows with NaN or inf lead to.")
@click.option("--missing-chunks", type=click.Choice(["error", "fill"]), help="What absent Zarr chunks mean.")
@click.option("--scheduler", help="threads, processes, a scheduler's address or a scheduler file.")
@click.option("--workers", type=int, help="Threads or processes.")
@click.option("--memory", help="All that may be used on one machine, such as 2GB.")
@click.option("--work-dir", help="Where scratch data goes.")
def predict(result: str, data: str, output: str, columns: str | None, **options: Any) -> None:
    """Label the points in DATA by their nearest point in RESULT.

    DATA is scaled and measured as the points of RESULT were, and is read with the same array,
    columns and id where it has them. Only an earlier prediction is ever replaced.

    \b
      dpc-dask predict result.zarr new.parquet -o labels.zarr
      dpc-dask predict result.zarr new.csv -o labels.zarr --columns lat,lon --id station
    """
    from dpc_dask import api
    from dpc_dask.cli.progress import showing_progress

    selection = {name: value for name, value in options.items() if value is not None}
    compute = {name: selection.pop(name) for name in _COMPUTE if name in selection}
    if columns is not None:
        names = [name.strip() for name in columns.split(",")]
        selection["columns"] = [int(name) if name.isdecimal() else name for name in names]
    try:
        with showing_progress() as progress:
            prediction = api.predict(
                result, data, output, input=selection, compute=compute, progress=progress
            )
    except InputError as error:
        raise InputError(_with_options(str(error))) from None
    click.echo(f"{prediction.attrs['rows']:,} rows labelled: {output}")


def _with_options(message: str) -> str:
    """`predict` has options where a run has settings."""
    message = message.replace("input.path", "DATA").replace("output.path", "--output")
    settings = rf"\b(?:input|compute)\.(array|columns|id|invalid|missing_chunks|{'|'.join(_COMPUTE)})\b:?"
    return re.sub(settings, lambda match: "--" + match[1].replace("_", "-"), message)


COMMANDS = [run, plan, predict]
