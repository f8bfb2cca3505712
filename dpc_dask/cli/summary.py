"""What the command prints about a result."""

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from dpc_dask.result import Result

_MOST_CLUSTERS_SHOWN = 20


def print_summary(result: Result) -> None:
    console, attrs = Console(markup=False, highlight=False, emoji=False, soft_wrap=True), result.attrs
    config = attrs["config"]
    reach = f"dc = {attrs['dc']:.6g}" if "dc" in attrs else f"k = {attrs['k']}"
    noise = f", {attrs['noise']:,} unlabelled" if attrs["noise"] else ""
    console.print(
        f"{attrs['rows']:,} rows in {result.n_clusters:,} clusters{noise} "
        f"({config['density']['kernel']} kernel, {reach}, {config['centers']['rule']} rule)"
    )
    console.print(_cluster_table(result))
    if attrs["scores"]:
        console.print(
            "Scores: " + ", ".join(f"{name} {value:.3f}" for name, value in attrs["scores"].items())
        )
    if result.affinity is not None:
        facts = result.affinity.attrs
        outcome = "converged" if facts["converged"] else "did not converge"
        console.print(
            f"Affinity: {len(result.affinity.exemplars):,} exemplars; "
            f"{outcome} in {facts['iterations']} iterations"
        )
    console.print(
        "Seconds: " + ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in attrs["timings"].items())
    )
    if attrs["reused"]:
        console.print("Reused: " + ", ".join(attrs["reused"]))
    console.print(f"Result: {config['output']['path']}")


def _cluster_table(result: Result) -> Table:
    shown = np.sort(np.argsort(-result.size, kind="stable")[:_MOST_CLUSTERS_SHOWN])
    table = Table(box=box.SIMPLE_HEAD, caption_justify="left")
    for heading in "cluster", "centre row", "size", "halo":
        table.add_column(heading, justify="right")
    for index in shown:
        table.add_row(
            str(result.cluster[index]),
            str(result.centers[index]),
            f"{result.size[index]:,}",
            f"{result.halo_size[index]:,}",
        )
    if len(shown) < result.n_clusters:
        table.caption = f"and {result.n_clusters - len(shown):,} smaller ones"
    return table
