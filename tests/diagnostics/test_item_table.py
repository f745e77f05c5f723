import pandas as pd

import multiverse
from multiverse.diagnostics.item_table import build_flagged_item_table
from tests.scaling.studies import NO_EFFECTS, edit_data, run_spec


def test_a_drifting_item_is_flagged_and_can_be_excluded(tmp_path):
    simulation = multiverse.simulate(countries=3, cycles=2, students=1500, **NO_EFFECTS)
    responses = simulation.responses.copy()
    item = simulation.items.query("unit == 'U01' and max_score == 1")["item"].iloc[0]
    is_later_cycle = responses["cycle"] == responses["cycle"].max()
    responses.loc[is_later_cycle & responses[item].notna() & (responses.index % 2 == 0), item] = 0
    spec = {
        "data": edit_data(simulation, responses),
        "choices": {"irf": ["1pl"]},
        "diagnostics": ["invariance"],
    }
    flags = multiverse.diagnose(spec, out=tmp_path, report=False, cache=False).item_table.set_index("item")
    assert flags.index[flags["drift_class"] == "C"].tolist() == [item]
    assert flags["drift_class"].value_counts()["untested"] == 2 * 2 * 4  # the unique units of two cycles

    data = edit_data(simulation, responses, tmp_path / "diagnostics" / "item_table.csv")
    results = run_spec(data, {"item_set": [{"without": {"drift_class": "C"}}]})
    assert set(results.items["item"]) == set(simulation.items["item"]) - {item}


def test_an_item_gets_its_most_severe_flag():
    items = multiverse.plan(
        {"data": {"simulate": {"students": 200}}, "choices": {"irf": ["1pl"]}}
    ).study.items
    first, second = items.names[:2]
    flags = [False, True, False]
    rasch = pd.DataFrame({"item": [first, first, second], "dif": flags, "kept_by_purification": flags})
    table = build_flagged_item_table(items, {"rasch_items": rasch})
    assert table["dif"].tolist()[:3] == ["yes", "no", "untested"]
    assert table["kept_by_purification"].tolist()[:2] == ["no", "no"]
    assert build_flagged_item_table(items, {}) is None
