"""The affinity stage.

A block's record holds `label`, each site's nearest exemplar. The summary holds the exemplars by input
row (`exemplar_row`, `exemplar_site`, `exemplar_points`), and the facts of the run as scalars.
"""

import functools
import warnings

import numpy as np

from dpc_dask.affinity import passes, refinement
from dpc_dask.affinity.graph import link
from dpc_dask.affinity.nodes import Nodes, find_nodes
from dpc_dask.affinity.propagation import Choice, at_preference, for_count
from dpc_dask.affinity.sizes import Sizes, check_memory, check_request, choose_sizes
from dpc_dask.affinity.targets import Targets, has_means
from dpc_dask.kernels.tree import leaf_order, pack
from dpc_dask.runtime.run import Folder, Run, Stage, take
from dpc_dask.settings import Affinity
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.labels import Labels
from dpc_dask.store.records import Record

_CROWDED = 1 / 3  # with this share of the candidates chosen, there were too few to choose from


class ConvergenceWarning(UserWarning):
    """Affinity propagation reached `max_iter` while its exemplars were still changing."""


def find_exemplars(run: Run, labels: Labels, settings: Affinity) -> Stage:
    compute = functools.partial(_compute, run, labels, settings)
    stage = run.stage("affinity", [labels.stage, settings.model_dump()], compute)
    if not stage.summary["converged"]:
        warnings.warn(
            f"Affinity propagation did not converge in {settings.max_iter:,} iterations. Every point still "
            "has its nearest exemplar. Raise affinity.max_iter or affinity.damping.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return stage


def nearest_exemplars(blocks: Blocks, stage: Stage, points: np.ndarray) -> np.ndarray:
    """The int32 labels of transformed (rows, columns) points."""
    points = np.require(points, np.float64, ["C", "W"])
    order, label = leaf_order(points), np.empty(len(points), np.int32)
    label[order] = Targets(blocks, stage.summary["exemplar_points"]).nearest(pack(points, order), len(order))[
        0
    ]
    return label


def _compute(run: Run, labels: Labels, settings: Affinity, folder: Folder) -> Record:
    blocks = labels.centers.parents.blocks
    check_request(blocks, settings, run.engine.resources)
    sizes, nodes, choice = _choose_among_enough(run, labels, settings)
    chosen = choice.exemplars
    if sizes.links is not None:
        chosen = refinement.settle(nodes, chosen)
    elif not has_means(blocks):
        chosen = refinement.move(nodes, chosen, sizes.candidates)
    exemplars = _by_row(take(nodes.candidates, chosen))
    if has_means(blocks):
        exemplars = _by_row(passes.move_to_means(run, folder.scratch("members"), blocks, exemplars))
    squares = passes.assign(run, folder, blocks, exemplars)
    return {f"exemplar_{name}": exemplars[name] for name in ("row", "site", "points")} | {
        "converged": choice.converged,
        "iterations": choice.iterations,
        "preference": choice.preference,
        "net_similarity": choice.preference * len(chosen) - squares,
        "sum_of_squares": squares,
        "added": choice.added,
        "candidates": sizes.candidates,
        "groups": sizes.groups,
    }


def _by_row(table: Record) -> Record:
    return take(table, np.argsort(table["row"]))


def _choose_among_enough(run: Run, labels: Labels, settings: Affinity) -> tuple[Sizes, Nodes, Choice]:
    """A preference does not tell how many exemplars to expect, so the default candidates may have to grow."""
    blocks, given = labels.centers.parents.blocks, settings.preference is not None
    sizes = choose_sizes(settings, blocks, 1 if given else labels.centers.count)
    while True:
        check_memory(sizes, blocks.columns, run.engine.resources, settings.n_clusters or 1)
        nodes = find_nodes(run, labels, sizes)
        choice = _choose(run, labels, nodes, sizes, settings)
        count = len(choice.exemplars)
        larger = choose_sizes(settings, blocks, count)
        if (
            count < _CROWDED * sizes.candidates
            or larger.candidates <= sizes.candidates
            or not choice.converged
        ):
            return sizes, nodes, choice
        sizes = larger


def _choose(run: Run, labels: Labels, nodes: Nodes, sizes: Sizes, settings: Affinity) -> Choice:
    graph, count = link(run, nodes, sizes), settings.n_clusters
    if count is not None:
        # One more exemplar saves about as much as a cluster costs, and less so in many columns.
        squares = nodes.nearest(refinement.settle(nodes, np.arange(count)))[1]
        return for_count(graph, count, -float((nodes.mass * squares).sum()) / count, settings)
    if settings.preference is not None:
        return at_preference(graph, settings.preference, settings)
    if has_means(nodes.blocks):
        total = passes.within_cluster_squares(run, labels)
    else:
        total = refinement.squares_around_medoids(nodes)
    return at_preference(graph, 0.0 - total / labels.centers.count, settings)
