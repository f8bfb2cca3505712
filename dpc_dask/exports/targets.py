"""Where the exports go, and the checks that come before any work."""

import itertools
import os
from pathlib import Path

from dpc_dask.errors import InputError
from dpc_dask.pipeline.paths import is_read, lies_in, same_place
from dpc_dask.readers.files import without_secrets
from dpc_dask.settings import Config, Output
from dpc_dask.store.files import is_url

MATLAB_FILES = "DECISION_GRAPH", "CLUSTER_ASSIGNATION"
_TABLE_SUFFIXES = ".parquet", ".csv"
_SUFFIXES = {
    "table": _TABLE_SUFFIXES,
    "clusters": _TABLE_SUFFIXES,
    "report": (".html", ".htm"),
    "summary": (".json",),
}


def cluster_table_path(output: Output) -> str | None:
    if output.clusters is not None or output.table is None:
        return output.clusters
    stem, suffix = os.path.splitext(output.table)
    return f"{stem}.clusters{suffix}"


def _targets(output: Output) -> list[tuple[str, str]]:
    """(setting, file)"""
    named = {name: getattr(output, name) for name in _SUFFIXES} | {"clusters": cluster_table_path(output)}
    matlab = [("matlab", f"{output.matlab}/{name}") for name in MATLAB_FILES if output.matlab]
    return [(setting, path) for setting, path in named.items() if path is not None] + matlab


def check_exports(config: Config, config_file: str | None) -> None:
    targets = _targets(config.output)
    for setting, path in targets:
        check_target(setting, path, config, config_file)
    for (setting, path), (other_setting, other) in itertools.combinations(targets, 2):
        if lies_in(path, other) or lies_in(other, path):
            raise InputError(f"output.{setting} and output.{other_setting} name the same file. Change one.")


def check_target(setting: str, path: str, config: Config, config_file: str | None) -> None:
    if fault := _fault(setting, path, config, config_file):
        raise InputError(f"output.{setting}: {without_secrets(path)} {fault}. Choose another path.")


def _fault(setting: str, path: str, config: Config, config_file: str | None) -> str | None:
    if setting in _SUFFIXES and not path.lower().endswith(_SUFFIXES[setting]):
        return f"should end in {' or '.join(_SUFFIXES[setting])}"
    if same_place(path, config_file):
        return "is the config itself"
    source = config.input.path
    if source is not None and is_read(path, source):
        return "would replace the input, or become a part of it"
    for name in "path", "previous":
        result = getattr(config.output, name)
        if result is not None and (lies_in(path, result) or lies_in(result, path)):
            return f"overlaps output.{name}, which holds only a result"
    return _remote_fault(path) if is_url(path) else _local_fault(Path(path))


def _local_fault(path: Path) -> str | None:
    if os.path.isdir(path):
        return "is a folder"
    folder = next(parent for parent in path.parents if os.path.exists(parent))
    if not folder.is_dir():
        return f"lies under {folder}, which is a file"
    return None if os.access(folder, os.W_OK | os.X_OK) else f"lies under {folder}, which is not writable"


def _remote_fault(url: str) -> str | None:
    import fsspec

    try:
        fsspec.get_filesystem_class(url.split("://")[0])
    except (ImportError, ValueError) as error:
        return f"cannot be reached: {error}"
    return None
