"""Labels, error messages, and robustness to arbitrary input."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from multiverse.errors import SpecError
from multiverse.spec.grid.builder import build_grid
from multiverse.spec.loading import load_spec
from tests.spec.sample_specs import FULL_SPEC, collect_problems
from tests.spec.toy_catalog import TOY_CATALOG, ToyRules, load_toy_spec


def test_parameter_lists_expand_to_labeled_options(tmp_path):
    spec = load_toy_spec(tmp_path, FULL_SPEC, data_section="")
    labels = {name: [entry.label for entry in entries] for name, entries in spec.choices.items()}
    assert labels["dif"] == ["ignore", "partial(cutoff=0.12)", "partial(cutoff=0.08)", "separate"]
    assert labels["linking"][1:] == [f"haberman(form=intercepts, power={power})" for power in ("1", "0.5")]
    assert labels["item_set"][1] == "where(format=NO, unit=040|1.50)"


def test_all_problems_are_reported_with_line_key_and_suggestion(tmp_path):
    text = """\
data:
  cycles:
    2013: {respones: a.csv}
  items: {colums: "R*"}
choices:
  irf: [1pl, 2lp]
  diff: [ignore]
  linking:
    - haebara: {pwer: 1}
    - haberman: {power: 3, form: intercept}
reference: {dif: seperate}
statistic: [mean]
errors: [samplng]
seed: 1
seed: 2
"""
    assert collect_problems(tmp_path, text, data_section="") == [
        ", line 3: data.cycles.2013.respones: unknown key 'respones'. Did you mean 'responses'?",
        ", line 4: data.items.columns: this key is required.",
        ", line 4: data.items.colums: unknown key 'colums'. Did you mean 'columns'?",
        ", line 6: choices.irf: unknown option '2lp'. Did you mean '2pl'?",
        ", line 7: choices.diff: unknown choice 'diff'. Did you mean 'dif'?",
        ", line 9: choices.linking.haebara.pwer: unknown parameter 'pwer'. Did you mean 'power'?",
        ", line 10: choices.linking.haberman.power: expected a value less than or equal to 2, but found '3'.",
        ", line 10: choices.linking.haberman.form: unknown value 'intercept'. Did you mean 'intercepts'?",
        ", line 11: reference.dif: 'seperate' matches no option. The grid has: ignore.",
        ", line 12: statistic: unknown key 'statistic'. Did you mean 'statistics'?",
        ", line 13: errors: unknown value 'samplng'. Did you mean 'sampling'?",
        ", line 15: seed: this key is also on line 14. Keep one.",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("choices: {linking: [haebara, {haebara: {power: 2.0}}]}", "already listed, as 'haebara'"),
        ("choices: {irf: []}", "at least one option"),
        ("choices: {irf: {}}", "expected a list of options"),
        ("choices: {irf: [{2pl: {power: 1}}]}", "takes no parameters"),
        ("choices: {item_set: [where]}", "needs a value|COLUMN: VALUE"),
        ("choices: {item_set: [each_without]}", "needs a value"),
        ("choices: {dif: [{partial: {cutoff: nan}}]}", "finite"),
        ("choices:\n  dif:\n    - partial:\n        cutoff: 0,12", "decimal point"),
        ("choices:\n  dif:\n    - partial:\n      cutoff: 0.1", "a mapping with 2 keys"),
        ("exclude: [{}]", "every cell"),
        ("choices: {irf: [1pl, 2pl]}\nreference: {irf: [1pl, 2pl]}", "one option for each"),
        ("choices: {linking: [haebara]}\nexclude: {linking: {haebara: {power: 1}}}", "no listed 'haebara'"),
        ("statistics: [{below: 407}]", "default scale"),
        ("statistics: [{below: 407}]\nscale: {countries: [A]}", "default scale"),
        ("statistics: [p100]", "between 0 and 100"),
        ("statistics: [p5, p05]", "already listed"),
        ("statistics: [median]", "p50"),
        ("statistics: []", "from 1 to"),
        ("scale: {mean: 1}", "both"),
        ("scale: {mean: 1, sd: 1, plausible_values: PV}", "either"),
        ("weighting: declared", "give the weights"),
        ("weighting: aicc", "Did you mean 'aic'"),
        ("weighting: {declared: {irf: {2pl: -1}}}", "greater than or equal to 0"),
        ("sample: 0", "greater than or equal to 1"),
        ("title: !!python/name:print", "no tags"),
        ("title: *READ", "Quote it"),
        ("choices:\n\tirf: 1pl", "spaces, not tabs"),
        ('title: "C:\\Users"', "single quotes"),
        ('title: "C:\\reading"', "single quotes"),
        ("choices:\n\xa0\xa0irf: 1pl", "no-break space"),
        ("title:\xa0PISA", "no-break space"),
        ("---\ntitle: b", "second YAML document"),
    ],
)
def test_error_message_names_the_cause(tmp_path, text, expected):
    with pytest.raises(SpecError, match=rf"study.yaml, line \d+: .*({expected})"):
        load_toy_spec(tmp_path, text)


YAML_FRAGMENTS = [
    *"[]{}:,-?*&!|>'\"#%@\\\n\t ",
    "<<",
    "null",
    "&a ",
    "*a",
    "[]",
    "{}",
    "1e999",
    "%YAML 1.3\n---\n",
    "\0",
]
SPEC_TOKENS = st.sampled_from(
    sorted({token.strip("[]{}:,") for token in FULL_SPEC.split()} | set(TOY_CATALOG))
)
TREES = st.recursive(
    SPEC_TOKENS | st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(SPEC_TOKENS, children, max_size=2),
    max_leaves=6,
)


@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(st.integers(0, len(FULL_SPEC)), st.integers(0, 12), st.sampled_from(YAML_FRAGMENTS)),
        max_size=3,
    )
)
def test_corrupted_yaml_raises_only_spec_errors(tmp_path_factory, edits):
    text = FULL_SPEC
    for start, length, fragment in edits:
        text = text[:start] + fragment + text[start + length :]
    with contextlib.suppress(SpecError):
        assert build_grid(
            load_toy_spec(tmp_path_factory.getbasetemp(), text, ""), TOY_CATALOG, ToyRules()
        ).universes


@settings(max_examples=300)
@given(st.randoms(), TREES)
def test_any_value_at_any_key_raises_only_spec_errors(random, value):
    spec = YAML(typ="safe").load(FULL_SPEC)
    locations, nodes = [], [spec]
    for node in nodes:
        for key in node if isinstance(node, dict) else range(len(node)):
            locations.append((node, key))
            nodes += [node[key]] if isinstance(node[key], dict | list) else []
    node, key = random.choice(locations)
    node[key] = value
    with contextlib.suppress(SpecError):
        assert build_grid(load_spec(spec, TOY_CATALOG), TOY_CATALOG, ToyRules()).universes
