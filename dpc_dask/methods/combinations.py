"""Which methods a config means where it is silent, and which combinations are refused."""

import difflib
from collections.abc import Collection
from typing import Any

from dpc_dask.errors import InputError
from dpc_dask.methods.assign import ASSIGN_RULES
from dpc_dask.methods.centers import CENTER_RULES
from dpc_dask.methods.dc import DC_RULES
from dpc_dask.methods.kernels import KERNELS
from dpc_dask.methods.metrics import METRICS
from dpc_dask.methods.scales import SCALES
from dpc_dask.settings import Config, Section

# The settings whose values name a method.
TABLES: dict[str, Collection[str]] = {
    "scale": SCALES,
    "metric": METRICS,
    "density.kernel": KERNELS,
    "density.dc": DC_RULES,
    "centers.rule": CENTER_RULES,
    "assign.rule": ASSIGN_RULES,
}


def complete(config: Config) -> Config:
    """The config with every method named. Raises InputError if its settings do not fit together."""
    _check_geometry(config)
    config = _with(config, "density", kernel=_kernel(config))
    config = _with(config, "centers", rule=_center_rule(config))
    return _with(config, "assign", rule=_assign_rule(config))


def suggestion(word: str, choices: Collection[str]) -> str:
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(choices)}."


def _known(setting: str, name: str) -> str:
    if name not in TABLES[setting]:
        raise InputError(f"{setting}: {name!r} is not known. {suggestion(name, TABLES[setting])}")
    return name


def _with(config: Config, section: str, **settings: Any) -> Config:
    old: Section = getattr(config, section)
    return config.model_copy(update={section: old.model_copy(update=settings)})


def _check_geometry(config: Config) -> None:
    _known("scale", config.scale)
    takes = METRICS[_known("metric", config.metric)].takes
    given = config.given() & {"scale", "period"}
    for setting in sorted(given - takes):
        raise InputError(f"{setting} does not apply to metric: {config.metric}. Leave it out.")
    if len(given) == 2:
        raise InputError("period is in the input's own units, so it cannot be combined with scale.")


def _kernel(config: Config) -> str:
    density = config.density
    implied = "snn" if density.k == "adaptive" else "knn" if density.dc is None else "cutoff"
    name = _known("density.kernel", density.kernel or implied)
    kernel, rule = KERNELS[name], ASSIGN_RULES[_known("assign.rule", config.assign.rule or "parent")]
    for setting in sorted(density.given() - {"kernel", kernel.takes, rule.first_phase and "k"}):
        raise InputError(
            f"density.{setting} does not apply to the {name} kernel, which takes {kernel.takes}."
        )
    if density.k == "adaptive" and not kernel.adaptive_assign_rule:
        raise InputError("density.k: adaptive needs density.kernel: snn.")
    if density.k == 1 and kernel.counts_self:
        raise InputError(f"density.k should be at least 2: the {name} kernel counts a point in its own list.")
    if isinstance(density.dc, str | dict):
        _check_dc_rule(config, {density.dc: None} if isinstance(density.dc, str) else density.dc)
    return name


def _check_dc_rule(config: Config, setting: dict[str, Any]) -> None:
    if len(setting) != 1:
        raise InputError("density.dc takes a number or one rule, such as {percent: 2}.")
    [(name, number)] = setting.items()
    limit = DC_RULES[_known("density.dc", name)].takes_up_to
    if limit is None and number is not None:
        raise InputError(f"density.dc: the rule {name} takes no number. Write `dc: {name}`.")
    if limit is not None and number is None:
        raise InputError(f"density.dc: the rule {name} needs a number. Write `dc: {{{name}: NUMBER}}`.")
    if limit is not None and number > limit:
        raise InputError(f"density.dc: {name} is {number:g}; it should be at most {limit:g}.")


def _center_rule(config: Config) -> str:
    given = config.centers.given() - {"rule", "min_size"}
    fitting = [name for name, rule in CENTER_RULES.items() if given <= set(rule.takes)]
    if given == {"n_clusters"} and config.density.k is not None:
        fitting = [KERNELS[str(config.density.kernel)].paper_center_rule]
    name = _known("centers.rule", config.centers.rule or next(iter(fitting), "saddle"))
    rule = CENTER_RULES[name]
    for setting in sorted(given - set(rule.takes)):
        raise InputError(
            f"centers.{setting} does not apply to the {name} rule, which takes {', '.join(rule.takes)}."
        )
    if (rule.needs_one and not given) or config.centers.rows == ():
        raise InputError(f"centers.rule: {name} needs {' or '.join(f'centers.{s}' for s in rule.takes)}.")
    if {"n_clusters", "prominence"} <= given:
        raise InputError("centers.prominence does not apply when centers.n_clusters is given. Leave one out.")
    return name


def _assign_rule(config: Config) -> str:
    kernel = KERNELS[str(config.density.kernel)]
    adaptive = kernel.adaptive_assign_rule if config.density.k == "adaptive" else None
    name = config.assign.rule or adaptive or kernel.assign_rule
    if config.metric == "precomputed" and (reason := ASSIGN_RULES[name].needs_coordinates):
        raise InputError(
            f"assign.rule: {name} needs coordinates, since {reason}. With metric: precomputed, choose "
            "another rule, such as knn_vote."
        )
    return name
