"""A simulated trend study whose official plausible values are drawn from one known universe."""

from functools import cache

import multiverse

TRUE_OPTIONS = {"irf": "1pl", "omitted": "ignored", "not_reached": "wrong"}
CHOICES = {"irf": ["2pl", "1pl"], "omitted": ["wrong", "ignored"], "not_reached": ["ignored", "wrong"]}
SCALE = {"plausible_values": "pv*"}


@cache
def simulate_official_data():
    """Return the `data` section. The countries differ in their omission rates, so that the choices matter."""
    simulated = multiverse.simulate(
        countries=3, cycles=2, students=600, schools=20, link_units=3, unique_units=1, omitted=0.15,
        not_reached=0.3, dif_sd=0.3,
    )  # fmt: skip
    items = simulated.items["item"].tolist()
    responses = simulated.responses.astype(dict.fromkeys(items, float))
    is_omitting = (responses["country"] == "C01") & (responses["cycle"] == "2") & (responses.index % 2 == 0)
    responses.loc[is_omitting, items[::2]] = responses.loc[is_omitting, items[::2]].replace(0, 9)
    data = simulated.data() | {"responses": responses}
    scores = multiverse.scores({"data": data, "choices": TRUE_OPTIONS, "errors": []}, plausible_values=40)
    values = scores.sort_values("row").filter(regex=r"^pv\d").reset_index(drop=True)
    return data | {"responses": responses.join(values)}


def run_official_study(**keys):
    return multiverse.run({"data": simulate_official_data(), "scale": SCALE, "errors": [], **keys}, workers=1)
