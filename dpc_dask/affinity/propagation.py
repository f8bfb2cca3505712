"""Which candidates become exemplars, at a given preference or for a given count."""

import heapq
import math
from dataclasses import dataclass, replace

import numpy as np

from dpc_dask.affinity.graph import Graph
from dpc_dask.kernels.grouping import group
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.messages import Messages, iterate
from dpc_dask.runtime.progress import log
from dpc_dask.settings import Affinity

_TIE_BREAK = 1e-6  # the share by which the last candidate's preference is lower than the first's
_MOST_TRIALS = 12
_NEAR_ENOUGH = 0.98  # of a wanted count; the rest is added one by one
_NARROWEST = 0.01  # a bracket on log(-preference) that is not worth halving


@dataclass(frozen=True)
class Choice:
    exemplars: np.ndarray  # candidates
    preference: float
    iterations: int = 0
    converged: bool = True
    added: int = 0  # of the exemplars, those that the messages did not choose


def at_preference(graph: Graph, preference: float, settings: Affinity) -> Choice:
    if preference >= 0 or len(graph.own) == 1:
        return Choice(np.arange(len(graph.own)), preference)
    if preference <= graph.farthest.sum():  # a second exemplar costs more than it can ever save
        return _add_exemplars(graph, Choice(np.arange(0), preference), 1)
    choice = _propagate(graph, preference, settings)
    return choice if len(choice.exemplars) else _add_exemplars(graph, choice, None)


def _propagate(graph: Graph, preference: float, settings: Affinity) -> Choice:
    count = len(graph.own)
    own = np.full(len(graph.edges.slots) * WIDTH, -np.inf)
    own[:count] = graph.own + preference * (1 + _TIE_BREAK * np.arange(count) / count)
    messages, unchanged, iterations = Messages.zeros(graph.edges, count), 0, 0
    while unchanged < settings.convergence_iter and iterations < settings.max_iter:
        changes = iterate(graph.edges, own, messages, settings.damping)
        unchanged = 0 if changes or not messages.is_exemplar.any() else unchanged + 1
        iterations += 1
    exemplars = np.flatnonzero(messages.is_exemplar)
    log.debug("preference %g: %d exemplars in %d iterations", preference, len(exemplars), iterations)
    return Choice(exemplars, preference, iterations, unchanged == settings.convergence_iter)


def for_count(graph: Graph, count: int, guess: float, settings: Affinity) -> Choice:
    """Search log(-preference) from a guess. The count can jump, so a run may have to be topped up."""
    if count == len(graph.own):
        return Choice(np.arange(count), 0.0)
    if count == 1 or not guess < 0:
        return _add_exemplars(graph, Choice(np.arange(0), float(graph.farthest.sum()) * (count == 1)), count)
    aim = math.log((count + math.ceil(count * _NEAR_ENOUGH)) / 2)
    trials: list[Choice] = []
    misses: list[tuple[float, float]] = []
    price: float | None = math.log(-guess)
    while price is not None and len(trials) < _MOST_TRIALS:
        trials.append(_propagate(graph, -math.exp(price), settings))
        found = len(trials[-1].exemplars)
        if count * _NEAR_ENOUGH <= found <= count or sum(not trial.converged for trial in trials) == 3:
            break
        misses.append((price, math.log(max(found, 0.5)) - aim))
        price = _next_price(misses)
    usable = [trial for trial in trials if len(trial.exemplars) <= count]
    none = replace(trials[-1], exemplars=np.arange(0))
    best = max(usable, key=lambda trial: (len(trial.exemplars), trial.converged), default=none)
    return _add_exemplars(graph, best, count)


def _next_price(misses: list[tuple[float, float]]) -> float | None:
    """From the (log(-preference), log(count / aim)) so far. The count is roughly a power of the price."""
    many, few = [miss for miss in misses if miss[1] > 0], [miss for miss in misses if miss[1] < 0]
    if not many or not few:
        price, error = misses[-1]
        return price + math.copysign(min(max(abs(error), 0.01) * 1.6 ** len(misses), 5.0), error)
    (low, over), (high, under) = many[-1], few[-1]
    if high - low < _NARROWEST:
        return None
    return low + (high - low) * min(max(over / (over - under), 0.2), 0.8)


def _add_exemplars(graph: Graph, choice: Choice, count: int | None) -> Choice:
    """Add the candidate that saves most, again and again: up to `count`, or while it is worth its price."""
    if len(choice.exemplars) == count:
        return choice
    edges, chosen = graph.edges, choice.exemplars.tolist()
    is_exemplar = np.isin(np.arange(len(graph.own)), choice.exemplars)
    served = edges.similarity.max(axis=1, initial=-np.inf, where=is_exemplar[edges.candidate]).ravel()
    served = np.maximum(served, graph.farthest)
    served[chosen] = graph.own[chosen]
    order, bounds = group(edges.candidate.ravel(), len(graph.own))

    # Savings only shrink, so a candidate is looked at again only when it leads the queue.
    queue = [(-math.inf, candidate) for candidate in np.flatnonzero(~is_exemplar).tolist()]
    while queue and len(chosen) != count:
        candidate = heapq.heappop(queue)[1]
        places = order[bounds[candidate] : bounds[candidate + 1]]
        nodes = np.append(places // (edges.similarity.shape[1] * WIDTH) * WIDTH + places % WIDTH, candidate)
        offers = np.append(edges.similarity.ravel()[places], graph.own[candidate])
        saving = float(np.maximum(offers - served[nodes], 0).sum())
        if queue and (-saving, candidate) > queue[0]:
            heapq.heappush(queue, (-saving, candidate))
        elif count is None and chosen and saving < -choice.preference:
            break
        else:
            chosen.append(candidate)
            np.maximum.at(served, nodes, offers)
    return replace(choice, exemplars=np.sort(chosen), added=len(chosen) - len(choice.exemplars))
