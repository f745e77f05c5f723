import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import multiverse
from multiverse.diagnostics import examine_raters
from multiverse.errors import DataError, ScalingError, SpecError

HUMAN_ITEMS, MACHINE_ITEMS = [f"H{index}" for index in range(10)], [f"M{index}" for index in range(12)]
ITEMS = pd.DataFrame(
    {
        "item": HUMAN_ITEMS + MACHINE_ITEMS,
        "scoring": ["human"] * 10 + ["machine"] * 12,
        "slope": np.resize([1.2, 1.6, 2.0], 22),
        "difficulty": np.r_[np.linspace(-1, 1, 10), np.linspace(-1.2, 1.2, 12)],
    }
)
FIXED_ITEMS = {"dif": "fixed"}


def simulate_country(
    name, seed, students=2000, means=(0, 0), sds=(1, 1), correlation=1.0, leniency=(0, 0, 0, 0)
):
    """Return the responses and the table of coders. `leniency` is in units of ability."""
    rng = np.random.default_rng(seed)
    first, second = rng.normal(size=(2, students, 1))
    second = correlation * first + np.sqrt(1 - correlation**2) * second
    raters = rng.integers(len(leniency), size=(students, 2)).repeat(5, axis=1)
    human, machine = means[0] + sds[0] * first + np.array(leniency)[raters], means[1] + sds[1] * second
    logits = ITEMS["slope"].to_numpy() * (
        np.c_[human, machine.repeat(12, axis=1)] - ITEMS["difficulty"].to_numpy()
    )
    responses = pd.DataFrame((logits > rng.logistic(size=logits.shape)) * 1, columns=ITEMS["item"].tolist())
    coders = pd.DataFrame(raters, columns=HUMAN_ITEMS).rename_axis("student").reset_index()
    coders = coders.melt("student", var_name="item", value_name="rater").assign(country=name)
    return responses.assign(country=name, id=np.arange(students)), coders


def examine_countries(*countries, with_coders=False, **options):
    responses, coders = (pd.concat(parts, ignore_index=True) for parts in zip(*countries, strict=True))
    options = {"coders": coders if with_coders else None, "country": "country", "student": "id"} | options
    return examine_raters(responses, ITEMS, "scoring", **options)


def test_correlations_means_and_sds_are_recovered():
    tables = examine_countries(
        simulate_country("A", 1, 6000, means=(0.3, 0), sds=(1.2, 1), correlation=0.7),
        simulate_country("B", 2, 6000, means=(-0.3, 0), sds=(0.8, 1), correlation=0.95),
        simulate_country("C", 3, 6000),
    ).tables
    countries = tables["raters_countries"]
    assert countries["correlation"].tolist() == pytest.approx([0.7, 0.95, 1], abs=0.025)
    # Estimated items absorb what the countries have in common, so only differences among them are known.
    assert np.diff(countries["gap"]).tolist() == pytest.approx([-62, 31], abs=5)
    ratios = countries["rated_sd"] / countries["other_sd"]
    assert (ratios / ratios[2]).tolist() == pytest.approx([1.2, 0.8, 1], abs=0.05)
    models = tables["raters_models"]
    assert models["parameters"].tolist() == [22, 44 - 2 + 6, 44 - 2 + 15] and models["bic"].argmin() == 2
    assert models["improvement"][0] == 0 < models["improvement"][1] < models["improvement"][2] == 1
    np.testing.assert_allclose(models["gilula_haberman"], models["aic"] / (2 * 18_000 * 22))


@pytest.mark.parametrize("correlation", [0.6, 0.99])
def test_estimates_maximize_the_brute_force_likelihood(correlation):
    responses, coders = simulate_country("A", 4, 300, means=(0.2, 0), correlation=correlation)
    tables = examine_countries((responses, coders), choices=FIXED_ITEMS).tables
    signs, grid = 2 * responses[ITEMS["item"]].to_numpy() - 1, np.linspace(-6, 6, 49)
    first, second = (values.ravel() for values in np.meshgrid(grid, grid))

    def compute_deviance(mean, sd, other_mean, other_sd, rho):
        other = other_mean + other_sd * (rho * first + np.sqrt(1 - rho**2) * second)
        abilities = np.repeat([mean + sd * first, other], [10, 12], axis=0)
        logits = ITEMS[["slope"]].to_numpy() * (abilities - ITEMS[["difficulty"]].to_numpy())
        log_likelihoods = (signs > 0) @ special.log_expit(logits) + (signs < 0) @ special.log_expit(-logits)
        return -2 * np.log(np.exp(log_likelihoods) @ special.softmax(-(first**2 + second**2) / 2)).sum()

    unidimensional = optimize.minimize(lambda x: compute_deviance(*x, *x, 1), [0, 1])
    row = tables["raters_countries"].iloc[0]
    moments = (
        row[["rated_mean", "rated_sd", "other_mean", "other_sd"]].to_numpy(float) - [500, 0, 500, 0]
    ) / 100
    optimum = np.r_[
        moments * unidimensional.x[1] + [unidimensional.x[0], 0, unidimensional.x[0], 0], row["correlation"]
    ]
    assert tables["raters_models"]["deviance"][1:].tolist() == pytest.approx(
        [unidimensional.fun, compute_deviance(*optimum)], abs=0.02
    )
    perturbed = [x for x in optimum + 0.005 * np.r_[np.eye(5), -np.eye(5)] if x[4] < 0.999]
    assert min(compute_deviance(*x) for x in perturbed) > compute_deviance(*optimum)


def test_standard_errors_match_the_sampling_sd():
    samples = [simulate_country(f"C{seed}", seed, 500, correlation=0.8) for seed in range(40)]
    countries = examine_countries(*samples, choices=FIXED_ITEMS).tables["raters_countries"]
    for name in ("gap", "correlation"):
        assert countries[name].std() / countries[f"{name}_se"].mean() == pytest.approx(1, abs=0.3)
    replicated = examine_countries(*samples[:5], choices=FIXED_ITEMS, school="id").tables["raters_countries"]
    ratios = (
        replicated["correlation_se"]
        / countries.set_index("country")["correlation_se"][replicated["country"]].to_numpy()
    )
    assert ratios.mean() == pytest.approx(1, abs=0.12)


def test_simulated_rater_effects_are_recovered():
    leniency = np.array([0.5, 0, 0, -0.5])
    countries = (
        simulate_country("A", 5, 5000, leniency=leniency),
        simulate_country("B", 6, 5000, means=(-1, -1)),
    )
    tables = examine_countries(*countries, with_coders=True, choices=FIXED_ITEMS).tables
    effects, models = tables["raters_effects"], tables["raters_regressions"]
    # A rater of all 10 responses moves the WLE by the leniency, and WLEs have an SD of about 1.2.
    expected = np.r_[leniency, 0, 0, 0, 0] / 10 / 1.2
    assert (np.abs(effects["m1_relative"] - expected) < 3 * effects["m1_relative_se"]).all()
    assert expected[0] > 10 * effects["m1_relative_se"].max() and effects["ratings"].sum() == 100_000
    # The weak country's raters look severe, and far less so once ability is held equal.
    assert (effects["m2"][4:] < -0.03).all() and (effects["m1"][4:] > -0.015).all()
    assert models["r_squared"][0] > 0.5 > models["r_squared"][1]


def test_collinear_raters_have_missing_effects():
    responses, coders = simulate_country("A", 7, 600)
    is_paired = coders["student"] < 200
    coders.loc[is_paired, "rater"] = 8 + coders["item"][is_paired].isin(HUMAN_ITEMS[:5])
    findings = examine_countries((responses, coders[coders["student"] < 590]), with_coders=True)
    assert findings.tables["raters_effects"]["m1"].isna().tolist() == [False] * 4 + [True] * 2
    assert any("use 590 of 600 students" in notice for notice in findings.notices)


def test_omission_rates_and_a_country_with_one_class():
    (first, coders), (second, _) = simulate_country("A", 8, 400), simulate_country("B", 9, 400)
    first.loc[:99, HUMAN_ITEMS[:2]], first.loc[:99, HUMAN_ITEMS[2]] = 9, 7
    second[HUMAN_ITEMS] = 8
    first["w"], second["w"] = np.where(first.index < 100, 3, 1), 1
    codes = {"omitted": [9], "not_reached": [7], "not_administered": [8]}
    findings = examine_countries(
        (first, coders), (second, coders), codes=codes, weight="w", choices={"not_reached": "two-step"}
    )
    both_classes, one_class = (row for _, row in findings.tables["raters_countries"].iterrows())
    assert both_classes[["rated_omitted", "rated_not_reached", "other_omitted"]].tolist() == pytest.approx(
        [0.1, 0.05, 0]
    )
    assert np.isnan(one_class["correlation"]) and any(
        notice.endswith("dimension: B.") for notice in findings.notices
    )


@pytest.mark.parametrize(
    ("corrupt_table", "message"),
    [
        (lambda coders: coders.drop(columns="rater"), "no column 'rater'"),
        (lambda coders: coders.assign(student=-1 - coders["student"]), "No student of `coders`"),
        (lambda coders: coders.assign(item="x" + coders["item"]), "Did you mean 'H0'"),
        (lambda coders: pd.concat([coders, coders[:3]]), "repeats 3 response"),
        (
            lambda coders: coders.assign(rater=coders["rater"].mask(coders.index == 0)),
            "missing values in rater",
        ),
        (lambda coders: coders[:0], "has no rows"),
    ],
)
def test_an_invalid_coders_table_is_rejected(corrupt_table, message):
    responses, coders = simulate_country("A", 1, 100)
    with pytest.raises(DataError, match=message):
        examine_countries((responses, corrupt_table(coders)), with_coders=True)


def test_coders_match_in_any_letter_case_and_with_leading_zeros():
    responses, coders = simulate_country("A", 1, 200)
    coders["rater"] = "R" + coders["rater"].astype(str)
    reformatted = coders.astype(str)
    reformatted.iloc[1000:] = reformatted.iloc[1000:].map(
        lambda text: text.zfill(3) if text.isdigit() else text.lower()
    )
    reformatted = pd.concat([reformatted, coders[:1].assign(item="X9"), coders[:1].assign(student=999)])
    expected, findings = (
        examine_countries((responses, table), with_coders=True) for table in (coders, reformatted)
    )
    pd.testing.assert_frame_equal(findings.tables["raters_effects"], expected.tables["raters_effects"])
    assert all(
        text in " ".join(findings.notices) for text in ("not in the data: X9.", "1 rows of `coders` name a ")
    )


def test_double_scoring_is_checked_against_the_items(tmp_path):
    data = {"responses": simulate_country("A", 1, 100)[0], "items": ITEMS, "country": "country"}
    path = tmp_path / "twice.csv"
    spec = {"data": data, "diagnostics": {"raters": {"double_scoring": str(path)}}}
    path.write_text("item,first,second\nh0,1,1\nH0,0,1\nH0,1,\nX9,2,2\n")
    rates = multiverse.diagnose(spec, out=tmp_path / "out").raters_agreement
    assert rates[["item", "agreement"]].to_numpy().tolist() == [["H0", 0.5], ["X9", 1]]
    assert "not in the data: X9." in (tmp_path / "out/report.html").read_text("utf-8")
    path.write_text("item,first,second\nH0,1,1\nh1,0,9\nH2,-,1\n")
    with pytest.raises(DataError, match=r"value\(s\) -, 9 for H2, H1"):
        multiverse.diagnose(spec)


def test_invalid_settings_are_rejected():
    sample = simulate_country("A", 1, 100)
    with pytest.raises(SpecError, match="some, but not all, of the classes in 'scoring': human, machine"):
        examine_countries(sample, rated="people")
    with pytest.raises(SpecError, match="needs `student`"):
        examine_countries(sample, with_coders=True, student=[])
    with pytest.raises(SpecError, match="no column 'format'"):
        examine_raters(sample[0], ITEMS, country="country")


def test_a_spec_reads_both_tables_and_reports(tmp_path):
    responses, coders = simulate_country("A", 10, 500, correlation=0.5)
    coders.drop(columns="country").to_csv(tmp_path / "coders.csv", index=False)
    (tmp_path / "twice.csv").write_text("item,first,second\nH0,1,1\nH0,0,1\n")
    files = {"coders": str(tmp_path / "coders.csv"), "double_scoring": str(tmp_path / "twice.csv")}
    data = {"responses": responses, "items": ITEMS, "country": "country", "student": "id"}
    spec = {"data": data, "diagnostics": {"raters": {"column": "scoring", **files}}}
    assert not multiverse.diagnose(spec, out=tmp_path / "out").failed
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert all(
        text in page for text in ("BIC prefers two dimensions", "effects of 4 raters", "50.0% of 2 responses")
    )
    del files["coders"]
    assert multiverse.diagnose(spec | {"diagnostics": {"raters": files}}).tables == ("raters_agreement",)


def test_items_without_a_class_are_refused_on_an_adaptive_test():
    simulated = multiverse.simulate(countries=2, stages=2, items_per_unit=2, omitted=0, not_reached=0)
    classes = np.resize(["human", "machine"], len(simulated.items))
    settings = {"column": "coding", "country": "country", "adaptive": True}
    findings = examine_raters(simulated.responses, simulated.items.assign(coding=classes), **settings)
    assert len(findings.tables["raters_items"]) == len(classes)
    classes[0] = ""
    with pytest.raises(ScalingError, match="adaptive, so leaving out U01Q1 would bias"):
        examine_raters(simulated.responses, simulated.items.assign(coding=classes), **settings)
