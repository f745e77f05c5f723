"""A study that runs in a fraction of a second, and the commands on it."""

from pathlib import Path

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from multiverse.cli import app

ITEM_NAMES = [f"I{number}" for number in range(1, 7)]
SPEC = """\
title: {title}
data: {{responses: students.csv, items: {{columns: I*}}, country: country}}
errors: []
statistics: [mean]
scale: {{mean: {mean}, sd: 100}}
diagnostics: [{{subsets: {{size: 2, simulations: 100}}}}]
"""
OFFICIAL_SPEC = "data: {responses: values.csv, country: country}\nofficial: {plausible_values: pv*}\n"


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), env={"COLUMNS": "300"}, catch_exceptions=False)


def make_responses(**country_sizes):
    """Return Rasch responses to `ITEM_NAMES`, with the columns `country` and `sex`."""
    generator, student_count = np.random.default_rng(1), sum(country_sizes.values())
    logits = 1.5 * generator.normal(size=(student_count, 1)) + generator.logistic(size=(student_count, 6))
    return pd.DataFrame((logits > 0).astype(int), columns=ITEM_NAMES).assign(
        country=np.repeat(list(country_sizes), list(country_sizes.values())), sex=np.arange(student_count) % 2
    )


def write_study(directory):
    """Write the data, and the specs old.yaml and new.yaml, whose results differ, and official.yaml."""
    students = make_responses(A=60, Türkiye=60)
    students.to_csv(directory / "students.csv", index=False)
    students.assign(pv1=np.linspace(400.5, 600.5, 120)).to_csv(directory / "values.csv", index=False)
    (directory / "official.yaml").write_text(OFFICIAL_SPEC)
    for name, mean in (("old", 500), ("new", 300)):
        (directory / f"{name}.yaml").write_text(SPEC.format(title=name, mean=mean))


def read_files(directory):
    """Return the content of every file below `directory` by relative path, except the empty lock files."""
    return {
        (parent / name).relative_to(directory).as_posix(): (parent / name).read_bytes()
        for parent, _, names in Path(directory).walk(follow_symlinks=True)
        for name in names
        if name != ".multiverse.lock"
    }
