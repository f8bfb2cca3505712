"""The subcommands that run jobs."""

import click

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


COMMANDS = [run]
