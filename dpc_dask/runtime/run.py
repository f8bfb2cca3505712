"""One run: it maps tasks over blocks, and remembers each finished stage under a key."""

import functools
import hashlib
import itertools
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from dpc_dask.runtime.engine import Engine
from dpc_dask.runtime.progress import LogProgress, Progress, log
from dpc_dask.store.records import DONE, Record, Store

FAN_IN = 8  # of tree reductions
_METHOD_VERSION = 2  # part of every key: raise it when a stage's records or results change


@dataclass(frozen=True)
class Folder:
    """A folder of records in a store."""

    store: Store
    name: str

    def key(self, record: int | str) -> str:
        return f"{self.name}/{record}"

    def __getitem__(self, record: int | str) -> Record:
        return self.store.get(self.key(record))

    def __contains__(self, record: int | str) -> bool:
        return self.store.has(self.key(record))

    def put(self, record: int | str, arrays: Record, cuts: np.ndarray | None = None) -> None:
        self.store.put(self.key(record), arrays, cuts)

    def scratch(self, step: str) -> "Folder":
        """A folder for an intermediate step. It is dropped when its stage is finished."""
        self.store.create(f"{self.name}~{step}")
        return Folder(self.store, f"{self.name}~{step}")

    def drop(self) -> None:
        self.store.drop(self.name)


@dataclass(frozen=True)
class Stage(Folder):
    """A finished stage: its records, most often one for each block, and a small summary."""

    summary: Record

    @classmethod
    def open(cls, store: Store, name: str) -> "Stage":
        return cls(store, name, dict(store.get(f"{name}/{DONE}")))


def digest(*values: Any) -> str:
    """A key from settings and the folders of earlier stages."""
    parts = [value.name if isinstance(value, Folder) else value for value in values]
    return hashlib.sha256(repr([_METHOD_VERSION, *parts]).encode()).hexdigest()[:20]


@dataclass
class Run:
    store: Store
    engine: Engine
    progress: Progress = field(default_factory=LogProgress)
    earlier: Store | None = None  # a finished result's model, whose stages are reused where keys match
    timings: dict[str, float] = field(default_factory=dict)
    reused: list[str] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    started: float = field(default_factory=time.perf_counter)
    _title: str = ""
    _title_since: float = 0.0

    def stage(self, title: str, depends_on: Sequence[Any], compute: Callable[[Folder], Record]) -> Stage:
        """Compute a stage unless it is stored. `depends_on` must cover all that its records depend on."""
        name = f"{title}-{digest(*depends_on)}"
        first_use = name not in self.used
        self.used.add(name)
        done = f"{name}/{DONE}"
        if not self.store.has(done) and self.earlier is not None and self.earlier.has(done):
            self.store.adopt(self.earlier, name)
        if not self.store.has(done):
            self._drop(lambda other: other.startswith(f"{title}-") and other.split("~")[0] not in self.used)
            self.store.create(name)
            self.store.put(done, self.timed(title, lambda: compute(Folder(self.store, name))))
        elif first_use:
            log.info("%s: reused", title)
            self.reused.append(title)
        self._drop(lambda other: other.startswith(f"{name}~"))
        return Stage.open(self.store, name)

    def _drop(self, unwanted: Callable[[str], bool]) -> None:
        for folder in filter(unwanted, self.store.folders()):
            self.store.drop(folder)

    def timed(self, title: str, work: Callable[[], Any]) -> Any:
        """Do `work` under a title, for progress and timings. Time in an inner title counts only there."""
        outer = self._switch_title(title)
        try:
            return work()
        finally:
            self._switch_title(outer)

    def _switch_title(self, title: str) -> str:
        earlier, now = self._title, time.perf_counter()
        if earlier:
            self.timings[earlier] = self.timings.get(earlier, 0.0) + now - self._title_since
        self._title, self._title_since = title, now
        return earlier

    def compute(self, graph: dict[Any, Any], keys: list[Any]) -> list[Any]:
        if not keys:
            return []
        return self.engine.compute(graph, keys, functools.partial(self.progress, self._title))

    def map(self, task: Callable[[Any], Any], items: int | Sequence[Any]) -> list[Any]:
        """task(item) for each item, or for range(items). Results come to the driver, so keep them small."""
        items = range(items) if isinstance(items, int) else items
        if len(items) == 1 and self.engine.resources.in_process:  # a graph would cost more than a small task
            results = [task(items[0])]
            self.progress(self._title, 1, 1)
            return results
        graph: dict[Any, Any] = {}
        return self.compute(graph, add_tasks(graph, self._title, task, items))

    def reduce(
        self, task: Callable[[Any], Any], items: int | Sequence[Any], merge: Callable[[list], Any]
    ) -> Any:
        """Merge the results of task(item), in order, up a tree."""
        if (items if isinstance(items, int) else len(items)) <= FAN_IN:
            return merge(self.map(task, items))
        graph: dict[Any, Any] = {}
        return self.reduce_graph(graph, add_tasks(graph, self._title, task, items), merge)

    def reduce_graph(self, graph: dict[Any, Any], keys: list[Any], merge: Callable[[list], Any]) -> Any:
        while len(keys) > FAN_IN:
            groups = [[TaskRef(key) for key in keys[at : at + FAN_IN]] for at in range(0, len(keys), FAN_IN)]
            keys = add_tasks(graph, "merge", functools.partial(_merge, merge), groups, spread=True)
        return merge(self.compute(graph, keys))

    def fill(
        self,
        folder: Folder,
        count: int,
        task: Callable[[int], Record],
        merge: Callable[[list[Record]], Record] | None = None,
    ) -> Record:
        """Store task(index) as each of the records 0 to count - 1, unless an earlier run has.

        Fields whose names start with "@" are a record's summary. They come back without the "@",
        merged up a tree, by default by stacking them.
        """
        if merge is None:
            return stack(self.map(functools.partial(_fill_one, folder, task), count))
        return self.reduce(functools.partial(_fill_one, folder, task), count, merge)


def add_tasks(
    graph: dict[Any, Any],
    title: str,
    task: Callable[..., Any],
    items: int | Sequence[Any],
    spread: bool = False,
    shape: tuple[int, ...] | None = None,
) -> list[Any]:
    """Add task(item), or with `spread` task(*item), for each item. An argument may be a TaskRef.

    The keys are those of the chunks of a Dask array with `shape` chunks, by default in one row.
    """
    name = f"{title}-{uuid.uuid4().hex}"  # never taken for an earlier graph's task
    shared = f"context-{name}"  # sent once to each worker, and not with each task
    graph[shared] = DataNode(shared, task)
    listed: Sequence[Any] = range(items) if isinstance(items, int) else items
    keys = [(name, *index) for index in itertools.product(*map(range, shape or [len(listed)]))]
    for key, item in zip(keys, listed, strict=True):
        graph[key] = Task(key, _call, TaskRef(shared), *(item if spread else [item]))
    return keys


def _call(task: Callable[..., Any], *arguments: Any) -> Any:
    return task(*arguments)


def _merge(merge: Callable[[list], Any], *results: Any) -> Any:
    return merge(list(results))


def _fill_one(folder: Folder, task: Callable[[int], Record], index: int) -> Record:
    if index in folder:
        return summary_of(folder[index])
    return put_block(folder, index, task(index))


def put_block(folder: Folder, index: int, record: Record) -> Record:
    """Store a record, and give its summary."""
    folder.put(index, record)
    return summary_of(record)


def summary_of(record: Record) -> Record:
    return {name[1:]: np.array(record[name]) for name in record if name.startswith("@")}


def stack(records: Sequence[Record]) -> Record:
    return {name: np.stack([record[name] for record in records]) for name in records[0]}


def concatenate(records: Sequence[Record]) -> dict[str, np.ndarray]:
    """Tables, one after the other."""
    return {name: np.concatenate([record[name] for record in records]) for name in records[0]}


def take(table: Record, rows: Any) -> dict[str, np.ndarray]:
    """Some rows of a table, by index, mask or slice."""
    if isinstance(rows, np.ndarray) and rows.dtype.kind == "i":
        return {name: column.take(rows, axis=0) for name, column in table.items()}  # quicker than indexing
    return {name: column[rows] for name, column in table.items()}


def add_up(records: Sequence[Record]) -> Record:
    return {name: sum(record[name] for record in records) for name in records[0]}
