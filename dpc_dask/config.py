"""Reading a config from YAML or a dict, with messages that name the setting and its line."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from dpc_dask.errors import InputError
from dpc_dask.methods.combinations import complete, suggestion
from dpc_dask.settings import Config, Section
from dpc_dask.store.files import is_url

LARGEST_CONFIG_BYTES = 1_000_000
_LOCATIONS = {
    "input": ("path",),
    "output": ("path", "table", "clusters", "matlab", "report", "summary", "previous"),
    "compute": ("work_dir", "scheduler"),
}
_VARIABLE = re.compile(r"\$(?:(\$)|(\w+)|\{(\w+)\})")


def load_config(
    source: str | os.PathLike[str] | Mapping[str, Any] | Config, changes: Sequence[str] = ()
) -> Config:
    """A checked config with absolute paths. `changes` are `section.key=value` texts."""
    if isinstance(source, Config):
        source = source.model_dump()
    document: Any = source
    path = None
    if not isinstance(source, Mapping):
        path = Path(source)
        document = _read(path)
    settings = {
        name: dict(value) if isinstance(value, Mapping) else value for name, value in document.items()
    }
    for name in [name for name, value in settings.items() if value is None and _section(Config, name)]:
        # In YAML, a section with nothing under it is still present.
        settings[name] = None if name == "affinity" and path is None else {}
    for change in changes:
        _apply(settings, change)
    try:
        config = Config.model_validate(settings)
    except ValidationError as error:
        raise InputError(_explain(error, document, path)) from None
    return complete(_locate(config, path.absolute().parent if path else Path.cwd()))


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return YAML().load(text)
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{origin}, line {mark.line + 1}" if mark else origin
        raise InputError(f"{where} is not valid YAML: {getattr(error, 'problem', None) or error}") from None


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            text = file.read(LARGEST_CONFIG_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    if len(text) > LARGEST_CONFIG_BYTES:
        raise InputError(
            f"{path} is over the limit of 1 MB for a config. Is it the data? Name that in input.path."
        )
    document = _parse(text, str(path))
    if not isinstance(document, Mapping):
        raise InputError(f"{path} should hold the sections `input:` and `output:`, each with a `path:`.")
    return document


def _apply(settings: dict[str, Any], change: str) -> None:
    key, equals, text = change.partition("=")
    if not equals or not key:
        raise InputError(f"--set takes section.key=value, such as centers.n_clusters=5; got {change!r}.")
    *sections, name = key.strip().split(".")
    is_location = len(sections) == 1 and name in _LOCATIONS.get(sections[0], ())
    for section in sections:
        inner = settings.get(section)
        settings[section] = dict(inner) if isinstance(inner, Mapping) else {}
        settings = settings[section]
    settings[name] = text if is_location and text not in ("", "null") else _parse(text, f"--set {key}")
    if settings[name] is None:  # back to the default
        del settings[name]


def _section(model: type[Section], name: Any) -> type[Section] | None:
    annotation = model.model_fields[name].annotation if name in model.model_fields else None
    kinds = [annotation, *get_args(annotation)]
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)), None)


def _explain(error: ValidationError, document: Any, path: Path | None) -> str:
    """One line for each faulty setting."""
    problems: dict[tuple[Any, ...], list[Any]] = {}
    for problem in error.errors(include_url=False):
        depth = 2 if _section(Config, problem["loc"][0]) else 1
        problems.setdefault(problem["loc"][:depth], []).append(problem)
    lines = []
    for keys, found in problems.items():
        if found[0]["type"] in ("extra_forbidden", "invalid_key"):
            what = f"is not a setting. {_alternatives(keys)}"
        elif found[0]["type"] == "model_type":
            names = (_section(Config, keys[0]) or Config).model_fields
            what = f"should be a section with some of: {', '.join(names)}."
        else:
            # Of the forms that a setting may take, those of the right type say most.
            fitting = [problem for problem in found if not problem["type"].endswith("_type")] or found
            wishes = dict.fromkeys(
                re.sub("^(Input|Value error,) ", "", problem["msg"]) for problem in fitting
            )
            value = fitting[0]["input"]
            shown = "" if isinstance(value, Mapping | list) else f"; got {str(value)[:80]!r}"
            what = f"{', or '.join(wishes)}{shown}."
        lines.append(f"{_line_of(document, keys, path)}{'.'.join(map(str, keys))} {what}")
    return "\n".join(lines[:20])


def _alternatives(keys: tuple[Any, ...]) -> str:
    for name in Config.model_fields:
        if (section := _section(Config, name)) and keys[-1] in section.model_fields:
            return f"Did you mean {name}.{keys[-1]}?"
    if len(keys) > 1 and keys[-1] in Config.model_fields:
        return f"Did you mean {keys[-1]}, without indentation?"
    model = _section(Config, keys[0]) if len(keys) > 1 else None
    return suggestion(str(keys[-1]), (model or Config).model_fields)


def _line_of(document: Any, keys: tuple[Any, ...], path: Path | None) -> str:
    try:
        section = document[keys[0]] if len(keys) > 1 else document
        return f"{path}, line {section.lc.key(keys[-1])[0] + 1}: "
    except (AttributeError, KeyError, TypeError):  # from a dict or --set
        return ""


def _locate(config: Config, base: Path) -> Config:
    """Workers have their own working directories, so paths become absolute."""
    sections = {}
    for section, names in _LOCATIONS.items():
        old = getattr(config, section)
        located = {
            name: _absolute(f"{section}.{name}", text, base) for name in names if (text := getattr(old, name))
        }
        sections[section] = old.model_copy(update=located)
    return config.model_copy(update=sections)


def _absolute(setting: str, text: str, base: Path) -> str:
    def value(match: re.Match[str]) -> str:
        name = match[2] or match[3]
        if name and not os.environ.get(name):
            raise InputError(
                f"{setting} uses the environment variable {name}, which is not set. ($$ is a plain $.)"
            )
        return os.environ[name] if name else "$"

    if not text.isprintable():
        raise InputError(
            f"{setting} is {text!r}. In double quotes a backslash starts an escape; use single quotes."
        )
    text = _VARIABLE.sub(value, text).removeprefix("file://")
    if setting == "compute.scheduler" and text.lower() in ("threads", "processes"):
        return text.lower()
    if is_url(text) or (setting == "compute.scheduler" and re.fullmatch(r"[^/\\]+:\d+", text)):
        return text.rstrip("/")
    return os.path.abspath(base / os.path.expanduser(text))
