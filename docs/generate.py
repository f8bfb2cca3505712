"""Write config.md and config.schema.json from the config's own definition.

python docs/generate.py [--picture]
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from dpc_dask.methods.combinations import TABLES
from dpc_dask.methods.dc import DC_RULES
from dpc_dask.settings import Config

DOCS = Path(__file__).parent
Schema = dict[str, Any]

INTRODUCTION = """\
<!-- Written by `python docs/generate.py` from dpc_dask/settings.py. -->

# Config reference

Only `input.path` and `output.path` are required. `dpc-dask init DATA` prints a config to start from.

- Relative paths start at the config file. They may hold `~`, `$NAME` and `${NAME}`; `$$` is a plain `$`.
- `--set section.key=value` changes a setting for one run, and `--set section.key=` restores its default.
- An unknown key is an error, and so is a setting that the chosen method would ignore.
- In Python, each section is a keyword of `cluster`, with a dict as its value.

An editor with the YAML language server completes and checks a config that names
[config.schema.json](config.schema.json) in its first line:

```text
# yaml-language-server: $schema=path/to/dpc-dask/docs/config.schema.json
```
"""
# Pydantic leaves the bounds on a validated number under its own names.
_BOUNDS = {
    "ge": ("minimum", "≥"),
    "gt": ("exclusiveMinimum", ">"),
    "le": ("maximum", "≤"),
    "lt": ("exclusiveMaximum", "<"),
}
_TYPE_WORDS = {"string": "text", "boolean": "`true`, `false`"}


def _standard(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_standard, schema))
    if not isinstance(schema, dict):
        return schema
    return {
        _BOUNDS[key][0] if key in _BOUNDS else key: _standard(value)
        for key, value in schema.items()
        if key != "title"
    }


def _forms(name: str, setting: Schema) -> list[Schema]:
    """The forms that a setting may take, other than null."""
    forms = [dict(form) for form in setting.get("anyOf", [setting]) if form.get("type") != "null"]
    for form in forms:
        form.pop("description", None)
        form.pop("default", None)
    if name == "density.dc":
        number, _, rule = forms
        bare = [word for word, entry in DC_RULES.items() if entry.takes_up_to is None]
        numbered = {"propertyNames": {"enum": [word for word in DC_RULES if word not in bare]}}
        return [number, {"enum": bare}, rule | numbered | {"minProperties": 1, "maxProperties": 1}]
    if name in TABLES:
        return [{"enum": list(TABLES[name])}]
    return [{"type": "string"}, *forms] if name == "compute.memory" else forms


def _sections() -> dict[str, tuple[str, dict[str, Schema]]]:
    """Each section's description and settings. Those at the top level come under ""."""
    whole = _standard(Config.model_json_schema())
    sections: dict[str, tuple[str, dict[str, Schema]]] = {}
    for name, entry in whole["properties"].items():
        if reference := entry.get("anyOf", [entry])[0].get("$ref"):
            section = whole["$defs"][reference.rpartition("/")[2]]
            sections[name] = section["description"], section["properties"]
        else:
            sections.setdefault("", ("The space in which points are compared.", {}))[1][name] = entry
    return sections


def _setting_schema(name: str, setting: Schema) -> Schema:
    forms = _forms(name, setting)
    forms += [form["items"] for form in forms if "items" in form]  # one value stands for a list of one
    if setting["default"] is None:
        forms.append({"type": "null"})
    return {"description": setting["description"], "default": setting["default"], "anyOf": forms}


def schema() -> Schema:
    properties: Schema = {}
    for section, (description, settings) in _sections().items():
        inner = {key: _setting_schema(f"{section}.{key}".lstrip("."), settings[key]) for key in settings}
        closed = {"type": ["object", "null"], "additionalProperties": False, "properties": inner}
        properties |= {section: {"description": description, **closed}} if section else inner
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "dpc-dask config",
        "type": "object",
        "additionalProperties": False,
        "properties": properties,
    }


def _in_words(form: Schema) -> str:
    if "anyOf" in form:
        return " or ".join(map(_in_words, form["anyOf"]))
    if "enum" in form or "const" in form:
        return ", ".join(f"`{word}`" for word in form.get("enum") or [form["const"]])
    if "propertyNames" in form:
        return ", ".join(f"`{{{word}: N}}`" for word in form["propertyNames"]["enum"])
    if "items" in form:
        return f"list of {_in_words(form['items'])}"
    bounds = " and ".join(f"{sign} {form[key]:,}" for key, sign in _BOUNDS.values() if key in form)
    return f"{_TYPE_WORDS.get(form['type'], form['type'])} {bounds}".strip()


def reference() -> str:
    lines = [INTRODUCTION]
    for section, (description, settings) in _sections().items():
        lines += [f"## {f'`{section}`' if section else 'Top level'}\n\n{description}\n"]
        lines += ["| Setting | Values | Default | Meaning |", "|---|---|---|---|"]
        for key, setting in settings.items():
            values = ", ".join(map(_in_words, _forms(f"{section}.{key}".lstrip("."), setting)))
            default = "" if setting["default"] is None else f"`{str(setting['default']).lower()}`"
            lines.append(f"| `{key}` | {values} | {default} | {setting['description']} |")
        lines.append("")
    return "\n".join(lines)


def pages() -> dict[str, str]:
    return {"config.md": reference(), "config.schema.json": json.dumps(schema(), indent=2) + "\n"}


def draw_example(path: Path) -> None:
    """The result of `dpc-dask example` and `dpc-dask run`."""
    from matplotlib.figure import Figure
    from PIL import Image

    import dpc_dask
    from dpc_dask.cli.example import write_example

    figure = Figure((11, 4.4), dpi=100, layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[2, 3])
    with tempfile.TemporaryDirectory() as folder:
        result = dpc_dask.run(write_example(Path(folder), 200_000))
        result.plot("decision_graph", left)
        result.plot("map", right)
    figure.savefig(path)
    with Image.open(path) as image:
        small = image.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
    small.save(path, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", action="store_true", help="also redraw example.png")
    if parser.parse_args().picture:
        draw_example(DOCS / "example.png")
    for file_name, text in pages().items():
        (DOCS / file_name).write_text(text, encoding="utf-8")
