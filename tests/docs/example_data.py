"""The files and variables that the manual's examples assume, on small simulated data."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import multiverse
from tests.data import official_files
from tests.docs.pages import ROOT

COUNTRIES = ["CAN", "DEU", "DNK", "FIN", "KOR"]
_STUDY_SPEC = """
data:
  responses: students.csv
  items: items.csv
  cycle: cycle
  country: country
  weight: weight
  school: school
choices:
  irf: [2pl, 1pl]
statistics: [mean, sd, p10]
diagnostics: [rasch]
"""


def simulate_study():
    """Simulate complete responses to 12 items, with every column under each name that a page gives it."""
    sizes = {"students": 200, "schools": 20, "link_units": 4, "unique_units": 0, "items_per_unit": 3}
    simulated = multiverse.simulate(countries=5, cycles=2, booklets=1, omitted=0, not_reached=0, **sizes)
    students = simulated.responses.assign(
        cycle=simulated.responses["cycle"].map({"1": "2013", "2": "2023"}),
        country=simulated.responses["country"].map({f"C0{n}": name for n, name in enumerate(COUNTRIES, 1)}),
    )
    aliases = {"CNT": "country", "CNTRY": "country", "TOTWGTS": "weight", "class": "school"}
    students = students.assign(**{alias: students[name] for alias, name in aliases.items()})
    items = simulated.items.assign(scoring=np.resize(["human", "machine"], len(simulated.items)))
    return students.assign(CNTSTUID=range(len(students))), items


def write_common_files(directory):
    """Write the inputs of every page: the shipped specs, a study in spec.yaml, and results."""
    shutil.copytree(ROOT / "specs", directory / "specs")
    # The whole grid takes too long. A sample of it runs in the same way, and has the same tables.
    with (directory / "specs/pisa2006_reading.yaml").open("a") as spec:
        spec.write("sample: 3\n")
    students, items = simulate_study()
    students.to_csv(directory / "students.csv", index=False)
    items.to_csv(directory / "items.csv", index=False)
    (directory / "spec.yaml").write_text(_STUDY_SPEC)
    multiverse.run(directory / "spec.yaml", out=directory / "results/icils_trend", report=False).save(
        directory / "results/study"
    )
    multiverse.run(
        directory / "specs/pisa2006_reading.yaml", out=directory / "results/pisa2006_reading", report=False
    )


def write_official_files(directory):
    """Write files in the published layouts, under the names that the pages use."""
    official_files.write_pisa2006_files(directory)
    for name, country in {"bsaautm7": 40, "bsaautm8": 40, "bsanzlm8": 554, "old/a": 40, "new/a": 40}.items():
        (directory / name).parent.mkdir(exist_ok=True)
        official_files.write_timss_file(directory / f"{name}.sav", country)


def _build_common_namespace():
    students, items = simulate_study()
    earlier, later = (table.reset_index(drop=True) for _, table in students.groupby("cycle"))
    rng = np.random.default_rng(1)
    coded = later.melt(["country", "CNTSTUID"], items.query("scoring == 'human'")["item"], "item", "first")
    return {
        "__name__": "__main__",
        "multiverse": multiverse,
        "results": multiverse.load(Path("results/icils_trend")),
        "students": later,
        "responses": later,
        "earlier": earlier,
        "later": later,
        "items": items,
        "item_table": items,
        "table": items,
        "coders": pd.DataFrame(
            {"country": coded["country"], "student": coded["CNTSTUID"], "item": coded["item"]}
        ).assign(rater=rng.integers(3, size=len(coded))),
        "double_scoring": coded.assign(second=coded["first"])[["country", "item", "first", "second"]],
        "taught": pd.DataFrame({"pythagoras": rng.integers(2, size=len(later))}),
    }


def build_namespace(page):
    namespace = _build_common_namespace()
    if page.endswith("instruction.md"):
        scores = namespace["responses"][namespace["items"]["item"]]
        namespace["responses"] = scores.rename(columns={scores.columns[0]: "ME62192"})
    return namespace
