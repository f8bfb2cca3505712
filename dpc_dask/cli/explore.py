"""The subcommands that help to start, and to look at a result."""

from pathlib import Path

import click

from dpc_dask.errors import InputError


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--rows", default=200_000, show_default=True, type=click.IntRange(min=100), help="Points to generate."
)
def example(folder: Path, rows: int) -> None:
    """Write generated points and their config to FOLDER, ready to run.

    \b
      dpc-dask example demo && dpc-dask run demo/config.yaml
    """
    from dpc_dask.cli.example import write_example

    click.echo(f"Wrote {rows:,} points and a config. Next: dpc-dask run {write_example(folder, rows)}")


@click.command()
@click.argument("data")
def init(data: str) -> None:
    """Look at DATA and print a short config for it.

    DATA is a file, a folder, a quoted glob or a URL. Paths in a config start at the config's own
    folder, so save it in the current one.

    \b
      dpc-dask init stations.csv > config.yaml
      dpc-dask init "parts/*.parquet" > config.yaml
    """
    from dpc_dask.cli.first_config import first_config

    try:
        text = first_config(data)
    except InputError as error:
        raise InputError(str(error).replace("input.path", "DATA")) from None
    click.echo(text.encode(), nl=False)  # a config is UTF-8, whatever the terminal is


@click.command()
@click.argument("result")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every cluster, for other programs.")
def info(result: str, as_json: bool) -> None:
    """Print the clusters, scores, timings and settings of RESULT.

    \b
      dpc-dask info demo/result.zarr
      dpc-dask info demo/result.zarr --json | jq .n_clusters
    """
    from dpc_dask.api import open_result
    from dpc_dask.cli.summary import print_info, print_json

    (print_json if as_json else print_info)(open_result(result))


@click.command()
@click.argument("result")
@click.option("-o", "--output", default="report.html", show_default=True, help="The HTML file to write.")
def report(result: str, output: str) -> None:
    """Draw the decision graph and clusters of RESULT as HTML.

    The file needs no network. Drag a rectangle on its decision graph to get the config lines for
    other centres.

    \b
      dpc-dask report demo/result.zarr -o demo/report.html
    """
    from dpc_dask.api import open_result

    open_result(result).report(output)
    click.echo(f"Wrote {output}. Open it in a browser.")


COMMANDS = [example, init, info, report]
