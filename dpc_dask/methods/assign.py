"""Rules that give every site a label, once the centres are chosen."""

from dataclasses import dataclass

from dpc_dask.methods import graph_rules
from dpc_dask.methods.kernels import KERNELS, chosen_k, default_k
from dpc_dask.runtime.run import Run
from dpc_dask.settings import Config
from dpc_dask.stages.graph import LIST_BYTES
from dpc_dask.stages.labels import Centers, Labels
from dpc_dask.stages.neighbours import LISTED_FROM_COLUMNS
from dpc_dask.stages.shared_neighbours import MOST_ADAPTIVE_K
from dpc_dask.stages.spreading import FirstPhase, spread_labels


@dataclass(frozen=True)
class AssignRule:
    first_phase: FirstPhase | None = None  # if labels spread over the neighbour graph, and not by parents
    list_bytes: int = 0  # as for a kernel
    needs_coordinates: str = ""  # why precomputed distances will not do

    def assign(self, run: Run, centers: Centers, config: Config) -> Labels:
        if self.first_phase is None:
            return Labels(centers.stage, centers)
        density = centers.parents.density
        k = density.neighbours.k if density.neighbours else chosen_k(density.blocks, config)
        return spread_labels(run, centers, k, self.first_phase, config.centers.min_size)


ASSIGN_RULES = {
    "parent": AssignRule(),
    "snn": AssignRule(graph_rules.snn, LIST_BYTES),
    "representatives": AssignRule(graph_rules.representatives, LIST_BYTES),
    "knn_vote": AssignRule(graph_rules.knn_vote, LIST_BYTES),
    "mutual": AssignRule(
        graph_rules.mutual, LIST_BYTES + 16, "it measures between the neighbours of each point"
    ),
}


def list_bytes(config: Config, rows: int, columns: int) -> int:
    """What the neighbour lists of one site take in the store. A task may hold twice as much."""
    kernel, k = KERNELS[str(config.density.kernel)], config.density.k
    entry = max(kernel.list_bytes, ASSIGN_RULES[str(config.assign.rule)].list_bytes)
    if kernel.takes == "k" and columns >= LISTED_FROM_COLUMNS:
        entry += 16  # the lists that stay with the model
    return entry * (MOST_ADAPTIVE_K if k == "adaptive" else k or default_k(rows))
