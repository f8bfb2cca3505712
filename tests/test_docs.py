"""The examples in the docs run, and the generated pages are current."""

import json
import re
import runpy
import shlex
from pathlib import Path

import jsonschema
import matplotlib
import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from dpc_dask import InputError
from dpc_dask.cli import main
from dpc_dask.config import load_config

ROOT = Path(__file__).parent.parent
GENERATOR = runpy.run_path(str(ROOT / "docs/generate.py"))
VALIDATOR = jsonschema.Draft202012Validator(GENERATOR["schema"]())
BLOCK = re.compile(r"^(<!-- not run -->\n+)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_commands(script):
    """Only our own: the others install the package or run these tests."""
    for command in re.split(r"\n|&&", script.replace("\\\n", " ")):
        words, target = shlex.split(command, comments=True), None
        if words[:1] != ["dpc-dask"]:
            continue
        if words[-2:-1] == [">"]:
            *words, _, target = words
        done = CliRunner().invoke(main, words[1:], catch_exceptions=False)
        assert done.exit_code == 0, f"{command}\n{done.output}"
        if target:
            Path(target).write_bytes(done.stdout_bytes)


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/python.md"])
def test_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    namespace = {}
    for not_run, language, code in BLOCK.findall((ROOT / page).read_text(encoding="utf-8")):
        if language == "yaml":
            load_config(YAML().load(code))
            VALIDATOR.validate(YAML().load(code))
        elif language == "python" and not not_run:
            exec(compile(code, page, "exec"), namespace)
        elif language in ("sh", "bash") and not not_run:
            run_commands(code)


@pytest.mark.parametrize(("name", "text"), GENERATOR["pages"]().items(), ids=["reference", "schema"])
def test_generated_pages_are_current(name, text):
    is_current = (ROOT / "docs" / name).read_text(encoding="utf-8") == text
    assert is_current, "Run `python docs/generate.py`."


@pytest.mark.parametrize(
    ("config", "is_valid"),
    [
        ('{"input": {"path": "a.csv", "columns": ["x", 1]}, "compute": {"memory": "2GB"}}', True),
        ('{"density": {"dc": {"percent": 2}}, "centers": {"rows": 3}, "affinity": null}', True),
        ('{"density": {"dc": "entropy"}, "period": [10, null], "affinity": {"candidates": 0.2}}', True),
        ('{"density": {"dc": "percent"}}', False),
        ('{"density": {"dc": 0}}', False),
        ('{"density": {"kernal": "knn"}}', False),
        ('{"metric": "chebyshev"}', False),
        ('{"centers": {"n_clusters": 0}}', False),
        ('{"affinity": {"damping": 1}}', False),
    ],
)
def test_the_schema_agrees_with_the_loader(config, is_valid):
    VALIDATOR.check_schema(VALIDATOR.schema)
    assert VALIDATOR.is_valid(json.loads(config)) == is_valid
    if is_valid:
        load_config(json.loads(config))
    else:
        with pytest.raises(InputError):
            load_config(json.loads(config))


@pytest.mark.parametrize("command", main.commands)
def test_help_has_an_example(command):
    assert f"  dpc-dask {command} " in CliRunner().invoke(main, [command, "--help"]).output
