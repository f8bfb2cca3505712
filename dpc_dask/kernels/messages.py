"""Affinity propagation's messages on a sparse graph, for sixteen nodes at once.

Node k is candidate k, and the nodes that are no candidates follow. A node's edge to itself is kept
apart from the others, since its messages follow other rules.
"""

from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import kernel
from dpc_dask.kernels.lanes import WIDTH


class Edges(NamedTuple):
    """(packets, slots, WIDTH) arrays. Each node needs two edges, its own included."""

    candidate: np.ndarray  # int32
    similarity: np.ndarray  # -inf in an empty slot
    slots: np.ndarray  # (packets,): the slots beyond are empty for all of the packet's nodes


class Messages(NamedTuple):
    responsibility: np.ndarray  # for each slot
    availability: np.ndarray  # for each slot; one iteration behind the others
    own_responsibility: np.ndarray  # for each node
    own_availability: np.ndarray
    total: np.ndarray  # for each candidate: its own responsibility plus its support
    support: np.ndarray  # scratch: the sum of the positive responsibilities sent to it
    is_exemplar: np.ndarray

    @staticmethod
    def zeros(edges: Edges, candidates: int) -> "Messages":
        shape, nodes = edges.similarity.shape, len(edges.slots) * WIDTH
        return Messages(
            np.zeros(shape),
            np.zeros(shape),
            np.zeros(nodes),
            np.zeros(nodes),
            np.zeros(candidates),
            np.zeros(candidates),
            np.zeros(candidates, bool),
        )


@kernel
def iterate(edges: Edges, own_similarity: np.ndarray, messages: Messages, damping: float) -> int:
    """One iteration. Gives the number of candidates that became, or ceased to be, exemplars.

    The availabilities that the last iteration owes are worked out just before they are read, so
    each edge comes from memory once. `own_similarity` is -inf for nodes that are no candidates.
    """
    fresh = 1 - damping
    for packet in range(len(edges.slots)):
        node, first = packet * WIDTH, packet * edges.similarity.shape[1] * WIDTH
        stop = first + edges.slots[packet] * WIDTH
        own = lanes.load(own_similarity, node)
        own_offer = own + lanes.load(messages.own_availability, node)
        best, second = own_offer, lanes.full(-np.inf)
        for at in range(first, stop, WIDTH):
            total = lanes.full(0.0)
            for lane in range(WIDTH):
                candidate = lanes.item(edges.candidate, at + lane)
                total = lanes.with_lane(total, lane, lanes.item(messages.total, candidate))
            others = lanes.minimum(total - lanes.maximum(lanes.load(messages.responsibility, at), 0.0), 0.0)
            availability = lanes.load(messages.availability, at) * damping + others * fresh
            lanes.store(messages.availability, at, availability)
            offer = availability + lanes.load(edges.similarity, at)
            best, second = lanes.maximum(offer, best), lanes.maximum(lanes.minimum(offer, best), second)

        for at in range(first, stop, WIDTH):
            similarity = lanes.load(edges.similarity, at)
            rival = lanes.where(lanes.load(messages.availability, at) + similarity == best, second, best)
            sent = lanes.load(messages.responsibility, at) * damping + (similarity - rival) * fresh
            lanes.store(messages.responsibility, at, sent)
            positive = lanes.bits(sent > 0.0)  # about one for each node
            while positive:
                edge = at + lanes.lowest_bit(positive)
                positive &= positive - 1
                supported = np.uint64(lanes.item(edges.candidate, edge))
                messages.support[supported] += lanes.item(messages.responsibility, edge)
        lead = own - lanes.where(own_offer == best, second, best)
        sent = lanes.load(messages.own_responsibility, node) * damping + lead * fresh
        lanes.store(messages.own_responsibility, node, sent)

    changes = 0
    for k in range(len(messages.total)):
        messages.own_availability[k] = messages.own_availability[k] * damping + messages.support[k] * fresh
        messages.total[k], messages.support[k] = messages.own_responsibility[k] + messages.support[k], 0.0
        is_exemplar = messages.own_availability[k] + messages.own_responsibility[k] > 0
        changes += is_exemplar != messages.is_exemplar[k]
        messages.is_exemplar[k] = is_exemplar
    return changes
