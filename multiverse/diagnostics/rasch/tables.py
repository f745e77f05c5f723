"""The output tables of the `rasch` analysis, for one cycle."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from multiverse.diagnostics.rasch.country_dif import run_contingency_test, run_dif_score_tests
from multiverse.diagnostics.rasch.estimation import CmlFit, compute_thresholds
from multiverse.diagnostics.rasch.graphical import (
    compute_adjusted_means,
    compute_log_odds_ratio,
    select_graphical_model,
)
from multiverse.diagnostics.rasch.item_fit import FIT_STATISTICS, compute_conditional_item_fit
from multiverse.diagnostics.rasch.likelihood_ratios import (
    adjust_p_values,
    run_andersen_tests,
    run_kelderman_test,
)
from multiverse.diagnostics.rasch.purification import PurificationResult
from multiverse.diagnostics.rasch.responses import ResponseMatrix

ALL_UNITS = "(sum)"
_TERM_DTYPES = {"scope": "str", "kind": "str", "item": "str", "other": "str", "log_odds_ratio": float}
_TEST_DTYPES = {"statistic": float, "df": int, "p": float}
_REMOVAL_DTYPES = {"step": int, "item": "str", "reason": "str", "q": float}


def build_andersen_table(fit: CmlFit, score_group_count: int) -> pd.DataFrame:
    metadata = {"students": len(fit.responses.totals), "items": len(fit.responses.items), "weighted": False}
    tests = run_andersen_tests(fit, score_group_count)
    return pd.DataFrame([{"test": name, **test.row, **metadata} for name, test in tests.items()])


def build_threshold_table(fit: CmlFit) -> pd.DataFrame:
    item, step = np.nonzero(fit.design.step_mask)
    thresholds, standard_errors = compute_thresholds(fit)
    names = np.array(fit.responses.items)[item]
    return pd.DataFrame({"item": names, "step": step, "threshold": thresholds, "se": standard_errors})


def build_item_test_table(fit: CmlFit, level: float, *, has_dif_refits: bool) -> pd.DataFrame:
    responses = fit.responses
    items = range(len(responses.items))
    dif_tests = (
        [run_kelderman_test(fit, (item,))[0] for item in items]
        if has_dif_refits
        else run_dif_score_tests(fit)
    )
    student_counts = responses.counts.sum(axis=(0, 2)).astype(int)
    column_groups = [
        pd.DataFrame({"item": responses.items, "unit": responses.units, "students": student_counts}),
        compute_conditional_item_fit(fit),
        _build_test_table([run_contingency_test(responses, item) for item in items]).add_prefix("country_"),
        _build_test_table([test.row for test in dif_tests]).add_prefix("dif_"),
    ]
    table = pd.concat(column_groups, axis=1)
    return table.assign(
        dif_test="likelihood ratio" if has_dif_refits else "score",
        misfit=(table[[f"{name}_q" for name in FIT_STATISTICS]] <= level).any(axis=1),
        dif=table["dif_q"] <= level,
    )


def build_dependence_table(fit: CmlFit, pairs: list[tuple[int, int]]) -> pd.DataFrame:
    names, units, rows = fit.responses.items, fit.responses.units, []
    for first, second in pairs:
        test, extended_fit = run_kelderman_test(fit, (first, second))
        rows.append(
            {
                "item": names[first],
                "other": names[second],
                "same_unit": units[first] == units[second],
                "students": len(extended_fit.responses.totals),
                "log_odds_ratio": compute_log_odds_ratio(extended_fit, (first, second))
                if test.df
                else np.nan,
                **test.row,
            }
        )
    return _build_test_table(rows)


def build_graphical_tables(
    scopes: Mapping[str, ResponseMatrix], level: float, score_group_count: int
) -> dict[str, pd.DataFrame]:
    """Select a model for each scope. All responses must be complete, and cover the same countries."""
    term_rows, andersen_tables, mean_tables = [], [], []
    for scope, responses in scopes.items():
        fit, term_tests = select_graphical_model(responses, level)
        for term, test in term_tests.items():
            is_pair = len(term) == 2
            term_rows.append(
                {
                    "scope": scope,
                    "kind": "dependence" if is_pair else "dif",
                    "item": responses.items[term[0]],
                    "other": responses.items[term[1]] if is_pair else "",
                    "log_odds_ratio": compute_log_odds_ratio(fit, term) if is_pair else np.nan,
                    **test.row,
                }
            )
        anchor_count = len(responses.items) - sum(len(term) == 1 for term in term_tests)
        andersen_table = build_andersen_table(fit, score_group_count).assign(anchors=anchor_count)
        andersen_table.insert(0, "scope", scope)
        andersen_tables.append(andersen_table)
        observed, adjusted = compute_adjusted_means(fit)
        mean_tables.append(
            pd.DataFrame(
                {"scope": scope, "country": responses.countries, "observed": observed, "adjusted": adjusted}
            )
        )
    if len(mean_tables) > 1:
        sums = pd.concat(mean_tables).groupby("country", as_index=False)[["observed", "adjusted"]].sum()
        mean_tables.append(sums.assign(scope=ALL_UNITS))
    means = pd.concat(mean_tables, ignore_index=True)
    for column in ("observed", "adjusted"):
        means[f"{column}_rank"] = _rank_descending(means[column].round(9).groupby(means["scope"]))
    dtypes = _TERM_DTYPES | _TEST_DTYPES
    return {
        "rasch_graphical_terms": pd.DataFrame(term_rows, columns=list(dtypes)).astype(dtypes),
        "rasch_graphical_tests": pd.concat(andersen_tables, ignore_index=True),
        "rasch_adjusted": means,
    }


def build_purification_tables(
    fit: CmlFit, purification: PurificationResult, score_group_count: int
) -> dict[str, pd.DataFrame]:
    """Tabulate the removals, the final tests, and each country's sum of item means over the common items."""
    responses = fit.responses
    item_means = responses.item_means[:, responses.common_item_mask]
    is_retained = np.isin(responses.items, purification.fit.responses.items)[responses.common_item_mask]
    means = pd.DataFrame({"country": responses.countries})
    for column, values in (("observed", item_means), ("purified", item_means[:, is_retained])):
        means[column] = values.sum(axis=1) if values.size else np.nan
        means[f"{column}_rank"] = _rank_descending(means[column].round(9))
    removals = pd.DataFrame(map(vars, purification.removals), columns=list(_REMOVAL_DTYPES))
    tests = build_andersen_table(purification.fit, score_group_count)
    return {
        "rasch_purification": removals.astype(_REMOVAL_DTYPES),
        "rasch_purified_tests": tests.assign(clean=purification.is_clean),
        "rasch_purified": means,
    }


def _rank_descending(values: pd.Series) -> pd.Series:
    return values.rank(ascending=False, method="min").astype("Int64")


def _build_test_table(rows: list[dict]) -> pd.DataFrame:
    """Tabulate a family of tests, adding the adjusted p-values as `q`."""
    table = pd.DataFrame(rows)
    return table.assign(q=adjust_p_values(table["p"]))
