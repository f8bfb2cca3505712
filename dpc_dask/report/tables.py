"""A result's facts as plain text, for the page, for notebooks and for the terminal."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from dpc_dask.readers.files import without_secrets
from dpc_dask.settings import Config
from dpc_dask.store.results import StoredResult

_MOST_CLUSTERS_SHOWN = 20


def headline(attributes: Mapping[str, Any]) -> str:
    config = attributes["config"]
    reach = f"dc = {attributes['dc']:.6g}" if "dc" in attributes else f"k = {attributes['k']}"
    reach += " (the cap)" if attributes.get("k_capped") else ""
    noise = f", {attributes['noise']:,} unlabelled" if attributes["noise"] else ""
    return (
        f"{counted(attributes['rows'], 'row')} in {counted(attributes['n_clusters'], 'cluster')}{noise} "
        f"({config['density']['kernel']} kernel, {reach}, {config['centers']['rule']} rule)"
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def largest(sizes: np.ndarray, count: int) -> np.ndarray:
    """Their places, in order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def short_table(stored: StoredResult) -> tuple[dict[str, list[str]], str]:
    """Columns for the largest clusters, and a caption if there are more."""
    sizes = stored.array("size")[:]
    shown = largest(sizes, _MOST_CLUSTERS_SHOWN)
    columns = {
        "cluster": ("cluster", ""),
        "centre row": ("centers", ""),
        "size": ("size", ","),
        "halo": ("halo_size", ","),
    }
    table = {
        heading: [format(value, style) for value in stored.array(name)[:][shown]]
        for heading, (name, style) in columns.items()
    }
    return table, f"and {len(sizes) - len(shown):,} smaller ones" if len(shown) < len(sizes) else ""


def outcomes(stored: StoredResult) -> dict[str, str]:
    """A line each on the scores, the exemplars and the lineage, if the result has them."""
    lines = {"Scores": _scores(stored.attributes())}
    if "affinity/labels" in stored:
        facts, exemplars = stored.attributes("affinity"), stored.array("affinity/exemplars").shape[0]
        ending = "converged" if facts["converged"] else "did not converge"
        lines["Affinity"] = (
            f"{counted(exemplars, 'exemplar')}; {ending} in {counted(facts['iterations'], 'iteration')}"
        )
        lines["Affinity scores"] = _scores(facts)
    if "lineage/event" in stored:
        events = Counter(stored.array("lineage/event")[:].tolist())
        lines["Since the previous result"] = ", ".join(
            f"{count:,} {event}" for event, count in events.items()
        )
    return {title: line for title, line in lines.items() if line}


def _scores(attributes: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in attributes["scores"].items())


def settings(attributes: Mapping[str, Any]) -> dict[str, str]:
    """The methods, and all else that differs from the default. URLs lose their passwords and signatures."""
    config = Config.model_validate(attributes["config"])
    given = {"scale": config.scale, "metric": config.metric} | config.model_dump(
        mode="json", exclude_defaults=True
    )
    flat: dict[str, Any] = {}
    for name in Config.model_fields:
        if isinstance(section := given.get(name), dict):
            flat |= {f"{name}.{key}": value for key, value in section.items()}
        elif section is not None:
            flat[name] = section
    return {name: without_secrets(_text(value)) for name, value in flat.items()}


def _text(value: Any) -> str:
    if isinstance(value, list):
        more = f" and {len(value) - 50:,} more" if len(value) > 50 else ""
        return ", ".join(map(_text, value[:50])) + more
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_text(inner)}" for name, inner in value.items())
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def seconds(attributes: Mapping[str, Any]) -> dict[str, str]:
    return dict.fromkeys(attributes["reused"], "reused") | {
        stage: f"{value:.2f}" for stage, value in attributes["timings"].items()
    }
