"""A short, commented config for a data set."""

import io
import os
from typing import Any

from ruamel.yaml import YAML

from dpc_dask.errors import InputError
from dpc_dask.readers import Description, Field, describe
from dpc_dask.readers.fields import listing
from dpc_dask.readers.files import without_secrets
from dpc_dask.store.files import is_url

_ROLES = {
    "id": "carried to the output",
    "weight": "a weight of 3 counts as three rows",
    "truth": "for scores",
}


def first_config(path: str) -> str:
    found = describe(path if is_url(path) else os.path.abspath(os.path.expanduser(path)))
    if not any(field.is_numeric for field in found.fields):
        raise InputError(
            f"{without_secrets(path)} has no numbers to cluster. It holds: {listing(found.fields)}."
        )
    result = "clusters.zarr" if os.path.abspath(path) == os.path.abspath("result.zarr") else "result.zarr"
    about = "" if found.exact_rows else "About "
    holds = f"{about}{found.rows:,} rows of {found.format}: {listing(found.fields, 12)}"
    lines = [
        "# " + "".join(letter if letter.isprintable() else " " for letter in holds),
        "input:",
        *_input_lines(path, found),
        "output:",
        f"  path: {result}",
        "  report: report.html",
        _noted("  # table: labels.csv", "a line for each row; or .parquet"),
        _noted("metric: haversine", "great-circle kilometres")
        if found.geographic
        else _noted("# scale: standard", "if the columns have different units"),
        "# centers:",
        _noted("#   n_clusters: 10", "by default the count is found from the data"),
    ]
    return "\n".join(lines) + "\n"


def _input_lines(path: str, found: Description) -> list[str]:
    lines = [f"  path: {_yaml(path.replace('$', '$$'))}"]  # a single $ would start a variable
    if found.array is not None:
        lines.append(f"  array: {_yaml(found.array)}")
    if found.columns is not None:
        note = "latitude, then longitude" if found.geographic else "the coordinates"
        lines.append(_noted(f"  columns: {_yaml(list(found.columns))}", note))
    for role, note in _ROLES.items():
        if (name := getattr(found, role)) is not None:
            # Weights change the clusters, so a column such as `population` is only offered.
            is_guess = role == "weight" and Field(name, "float").likely_role != role
            lines.append(_noted(f"  {'# ' * is_guess}{role}: {_yaml(name)}", note))
    return lines


def _noted(line: str, note: str) -> str:
    return f"{line:<30}  # {note}"


def _yaml(value: Any) -> str:
    """On one line, and quoted wherever YAML would read it as something else."""
    writer, text = YAML(), io.StringIO()
    writer.default_flow_style, writer.width = True, 10**9
    writer.dump([value], text)
    return text.getvalue().strip()[1:-1]
