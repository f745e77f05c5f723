"""Simulation of an assessment with known true parameters.

Three random streams are independent, so that a coverage study can redraw one and hold the others fixed: items
and countries (`seed`), DIF and drift (`dif_seed`), and students (`student_seed`).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from multiverse.arrays import IntArray
from multiverse.data.simulation.forms import (
    compute_booklet_probabilities,
    compute_country_levels,
    get_booklet_clusters,
)
from multiverse.data.simulation.students import (
    NOT_REACHED_CODE,
    OMITTED_CODE,
    draw_background,
    draw_responses,
    draw_students,
    draw_times,
)
from multiverse.data.simulation.truth import (
    build_participation_mask,
    compute_true_statistics,
    draw_effects,
    draw_groups,
    draw_items,
)
from multiverse.spec.schema.data import DataSpec
from multiverse.spec.schema.simulation import SimulateSpec
from multiverse.spec.schema.validation import validate_settings

_MEDIAN_WEIGHT = 20


@dataclass(frozen=True)
class Simulated:
    """A simulated study: the data (`responses`, `items`) and the true values that generated them.

    Attributes
    ----------
    settings : SimulateSpec
        The complete settings of the simulation.
    responses : pandas.DataFrame
        One row per student: `cycle`, `country`, `school`, `booklet`, `weight`, the replicate design, the
        true `ability`, and one column per item, with 9 for omitted, 6 for not reached and a missing value
        for not administered. If the settings request them, also `subgroup`, `covariate`, and response
        times in seconds in `<item>_time`.
    items : pandas.DataFrame
        The item table: `item`, `unit`, `format`, `options`, `max_score`, `link` and, with the setting
        `positions`, `cluster`.
    parameters : pandas.DataFrame
        The true item parameters on the logit scale: `item`, `slope`, `difficulty`, `step_1`, `step_2` and
        `guessing`.
    groups : pandas.DataFrame
        The true ability distributions: `country`, `cycle`, `mean_logit`, `sd_logit`, and `mean` and `sd` on
        the default reporting scale. With the setting `gap`, the column `gap` is the difference between the
        subgroup means on that scale.
    trends : pandas.DataFrame
        The true trends: `country`, `from_cycle`, `to_cycle`, and the changes in `mean` and `sd` on the
        default reporting scale.
    effects : pandas.DataFrame
        The true difficulty shifts in logits: `country`, `cycle`, `item`, `dif`, `drift` and `cycle_dif`.
    """

    settings: SimulateSpec
    responses: pd.DataFrame
    items: pd.DataFrame
    parameters: pd.DataFrame
    groups: pd.DataFrame
    trends: pd.DataFrame
    effects: pd.DataFrame

    def data(self) -> dict[str, Any]:
        """Return the `data:` section of a spec that reads the simulated tables.

        Returns
        -------
        dict
            The section, with `responses` and `items` as DataFrames. Pass it to `multiverse.run` under the
            key `"data"`.
        """
        designs = {
            "jk2": {"method": "jk2", "zone": "zone", "indicator": "half"},
            "fay": {"method": "fay", "columns": "replicate_*", "factor": 0.5},
        }
        section = {
            "responses": self.responses,
            "items": self.items,
            "cycle": "cycle" if self.settings.cycles > 1 else None,
            "country": "country",
            "weight": "weight",
            "school": "school",
            "replicates": designs.get(self.settings.replicates),
            "codes": {"omitted": [OMITTED_CODE], "not_reached": [NOT_REACHED_CODE]},
            "times": "{item}_time" if self.settings.times else None,
            "background": {name: name for name in ("subgroup", "covariate") if name in self.responses}
            or None,
        }
        if self.settings.stages > 1:
            adaptive_cycles = range(self.settings.linear_cycles + 1, self.settings.cycles + 1)
            section["adaptive"] = list(map(str, adaptive_cycles)) if self.settings.linear_cycles else True
        if self.settings.positions:
            clusters = {
                str(booklet + 1): [
                    f"K{cluster + 1}" for cluster in get_booklet_clusters(self.settings, booklet)
                ]
                for booklet in range(self.settings.booklets)
            }
            section["booklets"] = {"column": "booklet", "clusters": clusters}
        return {key: value for key, value in section.items() if value is not None}

    def data_spec(self) -> DataSpec:
        """Return the section of `data` as a validated model.

        Returns
        -------
        DataSpec
        """
        return DataSpec.model_validate(self.data())


def simulate(settings: SimulateSpec | None = None, **changes: Any) -> Simulated:
    """Simulate an assessment with known item parameters, ability distributions, DIF and drift.

    Parameters
    ----------
    settings : SimulateSpec, optional
        The base settings. By default, every setting has its default value.
    **changes
        Overrides of single settings, named like the keys of `data.simulate` in a spec, such as `countries`,
        `cycles`, `students`, `irf`, `dif_sd` or `seed`.

    Returns
    -------
    Simulated
        The responses, the item table and the true values. Equal settings give equal results.

    Raises
    ------
    SpecError
        If a setting is unknown, out of range or inconsistent with another.
    DataError
        If `gap` is at least twice the ability SD of a simulated group.

    Notes
    -----
    A student of ability theta gets score k with probability proportional to
    exp(sum over j <= k of slope * (theta - step_j - dif - drift - cycle_dif)). With `guessing` c, a
    dichotomous item is solved with probability c + (1 - c) times that.

    Examples
    --------
    >>> import multiverse
    >>> simulated = multiverse.simulate(countries=2, cycles=3, students=100, dif_sd=0)
    >>> len(simulated.responses)
    600
    """
    settings = validate_settings(
        SimulateSpec, (settings or SimulateSpec()).model_dump() | changes, "simulate"
    )
    cycles = [str(index + 1) for index in range(settings.cycles)] if settings.cycles > 1 else ["all"]
    width = max(2, len(str(settings.countries)))
    countries = [f"C{index + 1:0{width}}" for index in range(settings.countries)]

    item_pool = draw_items(settings, np.random.default_rng([0, settings.seed]))
    means, sds = draw_groups(settings, np.random.default_rng([1, settings.seed]))
    dif_seed = settings.seed if settings.dif_seed is None else settings.dif_seed
    dif, drift, cycle_dif = draw_effects(settings, item_pool, np.random.default_rng([2, dif_seed]))
    student_seed = settings.seed if settings.student_seed is None else settings.student_seed

    is_participating = build_participation_mask(settings)
    median_weights = _MEDIAN_WEIGHT * settings.population_ratio ** np.linspace(0, 1, settings.countries)
    country_levels = compute_country_levels(means[0])

    # Filled group by group: concatenating per-group tables would double the peak memory.
    columns: dict[str, Any] = {}
    shape = (is_participating.sum(), settings.students)
    group_indices = is_participating.cumsum().reshape(is_participating.shape) - 1
    scores, effects = np.full((len(item_pool), *shape), -1, dtype=np.int8), []
    for cycle_index, cycle in enumerate(cycles):
        administered_items = np.flatnonzero(item_pool["cycle"].isin([-1, cycle_index]))
        cycle_items = item_pool.iloc[administered_items]
        is_adaptive = settings.is_adaptive(cycle_index)
        for country_index in np.flatnonzero(is_participating[cycle_index]).tolist():
            country, group_index = countries[country_index], group_indices[cycle_index, country_index]
            mean, sd = means[cycle_index, country_index], sds[cycle_index, country_index]
            generator, background_generator = (
                np.random.default_rng([stream, student_seed, cycle_index, country_index]) for stream in (3, 4)
            )
            students = draw_students(settings, mean, sd, median_weights[country_index], generator)
            students |= draw_background(settings, students["ability"], mean, sd, background_generator)
            if settings.booklet_targeting and not is_adaptive:
                probabilities = compute_booklet_probabilities(
                    settings, cycle_items, country_levels[country_index]
                )
                students["booklet"] = (
                    generator.choice(settings.booklets, settings.students, p=probabilities) + 1
                )
            shifts = {
                "dif": dif[country_index],
                "drift": drift[cycle_index],
                "cycle_dif": cycle_dif[cycle_index, country_index],
            }
            shifts = {name: shift[administered_items] for name, shift in shifts.items()}
            total_shift = np.sum(list(shifts.values()), axis=0)
            students["booklet"], group_responses = draw_responses(
                settings, cycle_items, total_shift, students, is_adaptive, generator
            )
            scores[administered_items, group_index] = group_responses.T
            columns = columns or {name: np.empty(shape, values.dtype) for name, values in students.items()}
            for name, values in students.items():
                columns[name][group_index] = values
            group = {"country": country, "cycle": cycle, "item": cycle_items["item"].to_numpy()}
            effects.append(pd.DataFrame(group | shifts))

    groups, trends = compute_true_statistics(means, sds, is_participating, countries, cycles)
    if settings.gap is not None:
        groups["gap"] = settings.gap * groups["sd"] / groups["sd_logit"]
    table = _build_response_table(settings, groups, columns, item_pool["item"], scores, student_seed)
    item_columns = ["item", "unit", "format", "options", "max_score", "link"]
    if settings.positions:
        item_columns.append("cluster")
    return Simulated(
        settings=settings,
        responses=table,
        items=item_pool[item_columns],
        parameters=item_pool[["item", "slope", "difficulty", "step_1", "step_2", "guessing"]],
        groups=groups,
        trends=trends,
        effects=pd.concat(effects, ignore_index=True),
    )


def _build_response_table(
    settings: SimulateSpec,
    groups: pd.DataFrame,
    columns: dict[str, Any],
    item_names: pd.Series,
    scores: IntArray,
    student_seed: int,
) -> pd.DataFrame:
    """Flatten `columns` [group, student] and `scores` [item, ...] to one row per student.

    Response times are drawn and appended if `settings.times` is set.
    """
    item_responses = scores.reshape(len(item_names), -1)
    responses = {name: groups[name].array.repeat(settings.students) for name in ("cycle", "country")}
    responses |= {name: values.ravel() for name, values in columns.items()}
    responses |= {
        item: pd.arrays.IntegerArray(row, row < 0)
        for item, row in zip(item_names, item_responses, strict=True)
    }
    table = pd.DataFrame(responses, copy=False)
    if settings.times:
        times = draw_times(item_responses, settings.seed, student_seed)
        table = pd.concat(
            [table, pd.DataFrame(times.T, columns=list(item_names + "_time"), copy=False)], axis=1
        )
    return table


def simulate_data_spec(settings: SimulateSpec) -> DataSpec:
    """Return the data spec that `simulate:` expands to.

    Replicate weights are cast to float32, the precision in which they are read.
    """
    simulated = simulate(settings)
    replicate_columns = [name for name in simulated.responses if name.startswith("replicate_")]
    return replace(
        simulated, responses=simulated.responses.astype(dict.fromkeys(replicate_columns, np.float32))
    ).data_spec()
