"""The subcommands that help to start, and to look at a result."""

from pathlib import Path

import click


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


COMMANDS = [example]
