"""`output.summary`: a JSON file that tells a scheduler how a run ended."""

import contextlib
import json
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from dpc_dask.errors import InputError
from dpc_dask.exports.atomic import replacing
from dpc_dask.readers.files import without_secrets
from dpc_dask.store.results import StoredResult
from dpc_dask.version import __version__

_FACTS = "rows", "n_clusters", "noise", "k", "dc", "scores", "timings", "reused"


def summarising(path: str, job: Callable[[], StoredResult]) -> StoredResult:
    """Run `job`. The file says `running` at first, so that a killed run never leaves an old success."""
    started, since = datetime.now(UTC).isoformat(timespec="seconds"), time.perf_counter()

    def write(status: str, **facts: Any) -> None:
        seconds = round(time.perf_counter() - since, 3)
        summary = {"status": status, "version": __version__, "started": started, "seconds": seconds, **facts}
        with replacing(path) as stream:
            stream.write(json.dumps(summary, indent=2).encode() + b"\n")

    write("running")
    try:
        stored = job()
    except BaseException as error:
        with contextlib.suppress(OSError):  # the job's own error matters more
            write(**_failure(error))
        raise
    write("done", exit_status=0, **_facts(stored))
    return stored


def _failure(error: BaseException) -> dict[str, Any]:
    if not isinstance(error, Exception):
        return {"status": "interrupted"}
    message = without_secrets(str(error) or type(error).__name__)
    return {"status": "failed", "exit_status": 2 if isinstance(error, InputError) else 1, "error": message}


def _facts(stored: StoredResult) -> dict[str, Any]:
    attributes = stored.attributes()
    facts = {"result": attributes["config"]["output"]["path"]}
    facts |= {name: attributes[name] for name in _FACTS if name in attributes}
    if "lineage/event" in stored:
        facts["lineage"] = Counter(stored.array("lineage/event")[:].tolist())
    if "affinity/labels" in stored:
        facts["affinity"] = {
            "exemplars": stored.array("affinity/exemplars").shape[0],
            **stored.attributes("affinity"),
        }
    return facts
