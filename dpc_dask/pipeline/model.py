"""The stages of density peaks, in order. Their records make up a result's model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dpc_dask.affinity import check_request, find_exemplars
from dpc_dask.methods.assign import ASSIGN_RULES
from dpc_dask.methods.centers import find_centers
from dpc_dask.methods.kernels import KERNELS
from dpc_dask.pipeline.inputs import geometry_of
from dpc_dask.runtime.run import Run, Stage
from dpc_dask.settings import Config
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.delta import Parents
from dpc_dask.stages.density import Density
from dpc_dask.stages.labels import Centers, Labels, border_densities
from dpc_dask.stages.neighbours import Neighbours
from dpc_dask.stages.partition import open_blocks
from dpc_dask.store.results import StoredResult


@dataclass(frozen=True)
class Model:
    config: Config
    labels: Labels
    halo: Stage | None
    affinity: Stage | None

    @property
    def centers(self) -> Centers:
        return self.labels.centers

    @property
    def parents(self) -> Parents:
        return self.centers.parents

    @property
    def density(self) -> Density:
        return self.parents.density

    @property
    def blocks(self) -> Blocks:
        return self.density.blocks

    def stages(self) -> dict[str, str]:
        """The folder of each stage, by its role."""
        neighbours = self.density.neighbours
        stages = {
            "blocks": self.blocks.stage,
            "neighbours": neighbours.stage if neighbours else None,
            "density": self.density.stage,
            "parents": self.parents.stage,
            "centers": self.centers.stage,
            "labels": self.labels.stage,
            "halo": self.halo,
            "affinity": self.affinity,
        }
        return {role: stage.name for role, stage in stages.items() if stage is not None}

    def site_labels(self, block: int) -> np.ndarray:
        """Clusters by the falling density of their centre, and -1 for noise."""
        label, noise_rho = self.labels.label(block), self.config.assign.noise_rho
        return (
            label if noise_rho is None else np.where(self.density.rho(block) < noise_rho, np.int32(-1), label)
        )

    def site_halo(self, block: int) -> np.ndarray:
        if self.halo is None:
            return np.zeros(self.blocks.size(block), bool)
        border = np.append(self.halo.summary["border"], -1.0)  # noise belongs to no halo
        return self.density.rho(block) < border.take(self.site_labels(block))


def fit(run: Run, config: Config, blocks: Blocks) -> Model:
    if config.affinity is not None:
        check_request(blocks, config.affinity, run.engine.resources)
    kernel = KERNELS[str(config.density.kernel)]
    parents = kernel.find_parents(run, kernel.measure(run, blocks, config))
    labels = ASSIGN_RULES[str(config.assign.rule)].assign(run, find_centers(run, parents, config), config)
    halo = border_densities(run, labels) if config.assign.halo else None
    affinity = None if config.affinity is None else find_exemplars(run, labels, config.affinity)
    return Model(config, labels, halo, affinity)


def open_model(result: StoredResult) -> Model:
    """The model of a finished result. It needs neither the input nor the work store."""
    attributes = result.attributes()
    config = Config.model_validate(attributes["config"])
    stages: dict[str, Any] = {
        role: Stage.open(result.model, name) for role, name in attributes["stages"].items()
    }
    blocks = open_blocks(stages["blocks"], geometry_of(config))
    neighbours = Neighbours(stages["neighbours"]) if "neighbours" in stages else None
    parents = Parents(stages["parents"], Density(stages["density"], blocks, attributes.get("dc"), neighbours))
    labels = Labels(stages["labels"], Centers(stages["centers"], parents))
    return Model(config, labels, stages.get("halo"), stages.get("affinity"))
