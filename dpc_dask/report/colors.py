"""A colour for each cluster, the same in every picture and table."""

import numpy as np

from dpc_dask.report.summary import Summary

_STRONG = (
    *("#2a6fdb", "#f28118", "#1f9e55", "#d92f3c", "#8c55c9", "#0fb0c0"),
    *("#e055a8", "#8f5a32", "#a3b018", "#173f7a", "#e6b800", "#0b6358"),
)
_NOISE = "#b4b9bf"


def _pale(color: str) -> str:
    return "#" + bytes(255 - (255 - channel) // 2 for channel in bytes.fromhex(color[1:])).hex()


PALETTE = (*_STRONG, *map(_pale, _STRONG), _NOISE)  # cores, halos, noise


class Colors:
    """Where clusters outnumber colours, those that share one lie far apart on the map."""

    def __init__(self, summary: Summary) -> None:
        self._places = np.arange(summary.attributes["n_clusters"]) % len(_STRONG)
        labels = summary.clusters["label"]
        if summary.plane is not None and len(labels) > len(_STRONG):
            x, y = summary.plane.marks[: len(labels)].T
            nearest_use = np.full((len(_STRONG), len(labels)), np.inf)
            for index, label in enumerate(labels):
                self._places[label] = place = nearest_use[:, index].argmax()
                np.minimum(nearest_use[place], np.hypot(x - x[index], y - y[index]), out=nearest_use[place])

    def of(self, labels: np.ndarray) -> list[str]:
        return [_STRONG[place] for place in self._places[labels]]

    def places(self, labels: np.ndarray, halo: np.ndarray) -> np.ndarray:
        """In PALETTE."""
        return np.where(labels < 0, len(PALETTE) - 1, self._places[labels] + halo * len(_STRONG))
