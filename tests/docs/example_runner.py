"""Run or validate an example, according to its language."""

import glob
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import typer
from ruamel.yaml import YAML
from typer.testing import CliRunner

from multiverse.cli import app
from multiverse.diagnostics.catalog import DIAGNOSTICS
from multiverse.scaling.catalog import CHOICES
from multiverse.spec.loading import load_spec
from multiverse.spec.schema.cluster import load_cluster_spec
from multiverse.spec.schema.data import DataSpec
from tests.docs.pages import ROOT

# Defaults that complete a spec fragment: data, and listed options for its selectors to match.
_DATA = {"responses": "students.csv", "items": "items.csv", "country": "country"}
_CHOICES = {
    "irf": ["2pl", "1pl", "3pl"],
    "omitted": ["wrong", "ignored"],
    "dif": ["ignore", {"partial": {"cutoff": [0.12, 0.08]}}, "separate"],
}


def run_example(example, namespace):
    """Run or validate `example` in the working directory, with the page's variables in `namespace`."""
    match example.language:
        case "sh":
            run_command(example.text)
        case "python":
            exec(compile(example.text, example.location, "exec"), namespace)
        case "yaml":
            check_fragment(example.text, namespace)
        case "text" | "csv":
            assert not re.search(r"(?m)^\W*(multiverse [a-z-]|import )", example.text), "This is code."
        case _:
            raise AssertionError("Mark the block as sh, python, yaml, csv, or text (output and formulas).")


def run_command(command):
    arguments = shlex.split(command)
    assert arguments[0] == "multiverse", (
        "Only multiverse commands run. Add a skip reason: pages.SKIP_REASONS."
    )
    if {"|", ">"} & set(arguments):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(["bash", "-o", "pipefail", "-c", command], check=True, env=os.environ | {"PATH": path})
        return
    # In this process, since starting Python takes longer than most of the commands do.
    expanded = [name for word in arguments[1:] for name in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
    result = CliRunner().invoke(app, expanded, catch_exceptions=False)
    assert result.exit_code == 0, result.output


def check_without_running(example):
    """Check the syntax, script path or command options of a skipped example."""
    if example.language == "python":
        compile(example.text, example.location, "exec")
    elif example.language == "yaml":
        YAML(typ="safe").load(example.text)
    elif "benchmarks" in example.text:
        assert not is_missing_script(example.text)
    elif example.text.startswith("multiverse "):
        _, name, *arguments = shlex.split(example.text)
        typer.main.get_command(app).commands[name].make_context(name, arguments)


def is_missing_script(command):
    """Return whether `command` names a benchmark script that does not exist."""
    scripts = re.findall(r"python (?:-m )?benchmarks[./]([\w./]+)", command)
    stems = [script.removesuffix(".py").replace(".", "/") for script in scripts]
    return any(not (ROOT / f"benchmarks/{stem}.py").is_file() for stem in stems)


def check_fragment(text, namespace):
    """Load a cluster file or a completed spec fragment. Repeated top-level keys are alternatives."""
    keys = re.findall(r"(?m)^(\w+):", text)
    for part in re.split(r"(?m)^(?=\w)", text)[1:] if len(set(keys)) < len(keys) else [text]:
        tree = YAML(typ="safe").load(part)
        if "system" in tree:
            load_cluster_spec(tree)
            continue
        if tree.keys() <= CHOICES.keys():
            tree = {"choices": tree}
        elif tree.keys() <= DataSpec.model_fields.keys():
            tree = {"data": tree}
        data = tree.get("data", {})
        data = data if data.keys() & {"example", "simulate"} else _DATA | data
        # As with a preset, which gives the official scale.
        defaults = {"choices": _CHOICES, "scale": {"plausible_values": "PV*"}}
        spec = load_spec(defaults | tree | {"data": data}, CHOICES, lambda: DIAGNOSTICS)
        for claim in spec.claims:
            namespace["results"].claim(claim)
