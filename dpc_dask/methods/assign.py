"""Rules that give every site a label, once the centres are chosen."""

from collections.abc import Callable
from dataclasses import dataclass

from dpc_dask.runtime.run import Run
from dpc_dask.settings import Config
from dpc_dask.stages.labels import Centers, Labels


@dataclass(frozen=True)
class AssignRule:
    assign: Callable[[Run, Centers, Config], Labels]


def _follow_parents(run: Run, centers: Centers, config: Config) -> Labels:
    return Labels(centers.stage, centers)


ASSIGN_RULES = {
    "parent": AssignRule(_follow_parents),
}
