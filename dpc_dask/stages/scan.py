"""Read the input once: check its rows, measure them, and keep them in the work store."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dpc_dask.errors import DpcError, InputError
from dpc_dask.kernels.rows import LARGEST_COORDINATE, survey
from dpc_dask.readers import Batch, Part, Source
from dpc_dask.runtime.engine import Resources
from dpc_dask.runtime.run import Folder, Run, Stage, add_tasks, concatenate, put_block, summary_of, take
from dpc_dask.store.records import Record

_SAMPLE = "sample"
_NO_ROWS = "The input has no rows."
_LOWEST_EXPONENT, _EXPONENTS = -1074, 2100


@dataclass(frozen=True)
class Scan:
    stage: Stage

    @functools.cached_property
    def offsets(self) -> np.ndarray:
        """The first row of each batch, and the row count."""
        return np.concatenate([[0], np.cumsum(self.stage.summary["batch_rows"])])

    @property
    def rows(self) -> int:
        return int(self.offsets[-1])

    def sample(self) -> np.ndarray:
        """Random valid points. They stay out of the summary, which is sent to every worker."""
        return self.stage[_SAMPLE]["points"]

    def batch(self, index: int) -> Record:
        """`points` and `valid`, and those of `weight`, `id` and `truth` that the input has."""
        part, number = self.stage.summary["batch_keys"][index]
        return self.stage[f"{part}-{number}"]

    def read(self, start: int, stop: int) -> dict[str, np.ndarray]:
        first, last = np.searchsorted(self.offsets, [start, stop - 1], side="right") - 1
        spans = [(index, int(self.offsets[index])) for index in range(first, last + 1)]
        tables = [take(self.batch(index), slice(max(start - at, 0), stop - at)) for index, at in spans]
        return tables[0] if len(tables) == 1 else concatenate(tables)


def scan(run: Run, source: Source, key: Any, skip_invalid: bool, sample_rate: float) -> Scan:
    """`key` stands for the input's content. The sample serves only to cut blocks."""

    def compute(folder: Folder) -> Record:
        if not source.parts:
            raise InputError(_NO_ROWS)
        before = source.fingerprint and source.fingerprint()
        task = functools.partial(_scan_part, folder, source.columns, sample_rate)
        parts, step = list(enumerate(source.parts)), parts_at_once(source, run.engine.resources)
        summary = _merge([_scan_wave(run, task, parts[at : at + step]) for at in range(0, len(parts), step)])
        if source.fingerprint and source.fingerprint() != before:
            folder.drop()
            raise DpcError("The input changed while it was being read. Run again when it is complete.")
        folder.put(_SAMPLE, {"points": summary.pop("sample")})
        return summary

    found = Scan(run.stage("scan", [key, sample_rate], compute))
    summary = found.stage.summary
    if not found.rows:
        raise InputError(_NO_ROWS)
    if len(summary["fault"]) and (not skip_invalid or summary["invalid"] == found.rows):
        raise invalid_rows(
            int(summary["invalid"]), found.rows, int(summary["fault_row"][0]), summary["fault"][0]
        )
    if len(summary["negative_row"]):
        raise InputError(f"Row {summary['negative_row'][0]} (counted from 0) has a negative weight.")
    if not summary["weight_exponents"].any():
        raise InputError("Every weight is 0, so there is nothing to cluster.")
    return found


def parts_at_once(source: Source, resources: Resources) -> int:
    """All, if memory holds one for each worker and one that waits. Else they are read a few at a time."""
    room = resources.workers * resources.task_bytes
    if (resources.workers + 1) * source.decode_bytes <= room:
        return len(source.parts)
    if source.decode_bytes > max(room, resources.memory_bytes):
        raise InputError(
            f"One chunk of the input takes about {source.decode_bytes // 10**6:,}MB to read, which is "
            "more than compute.memory allows. Raise that, or store the input in smaller chunks."
        )
    return max(room // source.decode_bytes, 1)


def invalid_rows(count: int, rows: int, first_row: int, fault: str) -> InputError:
    advice = "No row is valid." if count == rows else "With `input.invalid: skip`, such rows get label -1."
    return InputError(
        f"Row {first_row} (counted from 0) {fault}; {count:,} of {rows:,} rows are invalid. {advice}"
    )


def mass_grid(found: Scan) -> float:
    """The power of two that weights are rounded to: the finest on which every sum of them is exact."""
    counts = found.stage.summary["weight_exponents"]
    total = sum(int(counts[exponent]) << int(exponent) for exponent in np.flatnonzero(counts))
    return math.ldexp(1.0, max(total.bit_length() + _LOWEST_EXPONENT - 52, _LOWEST_EXPONENT))


def _reference(graph: dict[Any, Any], part: Any) -> Any:
    if not hasattr(part, "__dask_graph__"):
        return part
    if part.key not in graph:
        graph.update(part.__dask_graph__())
    return TaskRef(part.key)


def _scan_wave(run: Run, task: Callable[[int, Part], Record], parts: list[tuple[int, Any]]) -> Record:
    graph: dict[Any, Any] = {}
    arguments = [(index, _reference(graph, part)) for index, part in parts]
    return run.reduce_graph(graph, add_tasks(graph, "scan", task, arguments, spread=True), _merge)


def _scan_part(folder: Folder, names: tuple[str, ...], sample_rate: float, index: int, part: Part) -> Record:
    if index in folder:
        return summary_of(folder[index])
    generator = np.random.default_rng(index)
    summaries = [_summarise(Batch(np.empty((0, len(names)))), np.empty(0, bool), names, generator.random, 0)]
    for number, read in enumerate(part()):
        if not len(read.points):
            continue
        batch = replace(read, points=np.require(read.points, requirements=["C", "W"]))  # as kernels need them
        valid = np.ones(len(batch.points), bool) if batch.weight is None else np.abs(batch.weight) <= 1e100
        summaries.append(_summarise(batch, valid, names, generator.random, sample_rate))
        summaries[-1].update(batch_rows=np.array([len(valid)]), batch_keys=np.array([[index, number]]))
        record = {name: value for name, value in vars(batch).items() if value is not None}
        folder.put(f"{index}-{number}", {**record, "valid": valid})
    return put_block(folder, index, {f"@{name}": value for name, value in _merge(summaries).items()})


def _summarise(
    batch: Batch, valid: np.ndarray, names: tuple[str, ...], random: Callable[..., Any], sample_rate: float
) -> dict[str, Any]:
    box = survey(batch.points, valid)
    invalid = len(valid) - np.count_nonzero(valid)
    faulty = np.flatnonzero(~valid)[:1] if invalid else np.empty(0, np.int64)
    negative, exponents = np.empty(0, np.int64), np.zeros(_EXPONENTS, np.int64)
    if batch.weight is None:
        exponents[-_LOWEST_EXPONENT] = len(valid) - invalid
    else:
        negative = np.flatnonzero(valid & (batch.weight < 0))[:1]
        powers = np.frexp(batch.weight[valid & (batch.weight > 0)])[1]
        exponents = np.bincount(powers - _LOWEST_EXPONENT, minlength=_EXPONENTS)
    picked = np.arange(len(valid))
    if sample_rate < 1:
        picked = (random(int(len(valid) * sample_rate + random())) * len(valid)).astype(np.int64)
    return {
        "batch_rows": np.empty(0, np.int64),
        "batch_keys": np.empty((0, 2), np.int64),
        "sample": batch.points[picked[valid[picked]]],
        "fault": np.array([_describe_fault(batch, row, names) for row in faulty], np.dtypes.StringDType()),
        "fault_row": faulty,
        "negative_row": negative,
        "invalid": invalid,
        "weight_exponents": exponents,
        "box": box,
    }


def _describe_fault(batch: Batch, row: int, names: tuple[str, ...]) -> str:
    for name, value in zip(names, batch.points[row], strict=True):
        if not abs(value) <= LARGEST_COORDINATE:
            what = "NaN (no value)" if np.isnan(value) else f"{value:g}"
            limit = f", beyond the limit of {LARGEST_COORDINATE:g}" if np.isfinite(value) else ""
            return f"has {what} in column {name}{limit}"
    return f"has the weight {batch.weight[row] if batch.weight is not None else ''}"


def _merge(parts: list[Any]) -> dict[str, Any]:
    starts = np.cumsum([0, *(part["batch_rows"].sum() for part in parts[:-1])])
    merged: dict[str, Any] = {}
    for name in "batch_rows", "batch_keys", "sample", "fault":
        merged[name] = np.concatenate([part[name] for part in parts])
    merged["fault"] = merged["fault"][:1]
    for name in "fault_row", "negative_row":
        merged[name] = np.concatenate(
            [part[name] + start for part, start in zip(parts, starts, strict=True)]
        )[:1]
    for name in "invalid", "weight_exponents":
        merged[name] = sum(part[name] for part in parts)
    boxes = np.stack([part["box"] for part in parts])
    merged["box"] = np.stack([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)]) + 0.0  # no -0.0
    return merged
