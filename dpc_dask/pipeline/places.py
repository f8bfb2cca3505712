"""Checks that a run's paths cannot harm its input or anybody's files."""

import os

from dpc_dask.errors import InputError
from dpc_dask.pipeline.paths import is_read, lies_in
from dpc_dask.readers.files import without_secrets
from dpc_dask.settings import Config
from dpc_dask.store.contents import foreign_files
from dpc_dask.store.files import files_at, is_url
from dpc_dask.store.publishing import OURS
from dpc_dask.store.results import ZarrResult

_EXPORTS = "table", "clusters", "matlab", "report", "summary"


def resolved(path: str) -> str:
    return path if is_url(path) else os.path.realpath(path)


def check_places(config: Config, output: str, work_folders: set[str]) -> None:
    for setting, path in ("output.path", output), ("compute.work_dir", config.compute.work_dir or ""):
        if without_secrets(path) != path:
            raise InputError(f"{setting} holds credentials. Give them in the environment instead.")
    source = config.input.path
    for path in output, *work_folders:
        if source is not None and (is_read(path, source) or lies_in(source, path)):
            raise InputError(
                f"The run would write to {path}, which overlaps the input {without_secrets(source)}. "
                "Choose an output.path, and any compute.work_dir, outside the input."
            )
    others = {f"output.{name}": getattr(config.output, name) for name in _EXPORTS}
    for setting, other in (others | {"compute.work_dir": config.compute.work_dir}).items():
        if other is not None and lies_in(other, output):
            raise InputError(f"{setting} lies inside output.path, which is replaced whole. Put it beside.")
    if not is_url(output) and os.path.ismount(output):
        raise InputError(f"output.path {output} is a mount point. Choose a path inside it.")
    if is_url(output) and "/" not in output.partition("://")[2]:
        raise InputError(f"output.path {output} is a whole bucket. Choose a path inside it.")
    for folder in work_folders:
        foreign = [name for name in files_at(folder).list(folder) if not name.startswith(OURS)]
        if os.path.isfile(folder) or [name for name in foreign if not name.startswith(".")]:
            raise InputError(
                f"The run needs {folder} for its scratch data, but other files are there. "
                "Move them, or choose another output.path."
            )


def replaceable(path: str, format: str) -> ZarrResult | None:
    """The result that stands at `path`, if any. Raises if anything else would be lost with it."""
    result = ZarrResult(path)
    if not result.is_complete(format):
        entries = result.files.list(path)
        if entries or os.path.isfile(path):
            raise InputError(
                f"output.path {path} exists and is not a {format} result. Choose another path, or remove it."
            )
        return None
    result.check_version()
    if foreign := foreign_files(path, result.attributes()):
        raise InputError(
            f"The result {path} holds files that dpc-dask did not write: {', '.join(foreign[:3])}"
            f"{' and more' if foreign[3:] else ''}. Move them out, or choose another output.path."
        )
    return result
