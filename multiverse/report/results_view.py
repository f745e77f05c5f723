"""The public results object: stored tables, plotting methods and a notebook representation."""

from pathlib import Path

# Matplotlib and Jinja are slow to import, and most uses of the results need neither.
lazy from matplotlib.figure import Figure

from multiverse.results import store
lazy from multiverse.report.figures.catalog import make_figure
lazy from multiverse.report.html.rendering import render_notebook_html


class Results(store.StoredResults):
    """The results of a run, as returned by `run` and `load`.

    Each table is a DataFrame attribute, and each `plot_` method returns a Matplotlib figure that is not
    registered with pyplot. Figures use the weights of this object; call `reweight` first for other weights.
    Tables that only some runs have, such as ``linking_errors``, are attributes too; `tables` lists them all.

    Parameters
    ----------
    folder : str or pathlib.Path
        The output directory of a run.

    Attributes
    ----------
    folder : pathlib.Path
        The absolute path of the output directory.
    manifest : dict
        The content of ``manifest.json``: the spec, data fingerprints, versions, grid and array layout.
    """

    def plot_league(
        self, statistic: str | None = None, cycle: object = None, *, subgroup: object = None
    ) -> Figure:
        """Plot each country's estimate with its sampling, linking and model error.

        Parameters
        ----------
        statistic : str, optional
            The name of a statistic. Default: the mean, or else the first statistic of the run.
        cycle : str or int, optional
            The cycle. Default: the latest.
        subgroup : str, optional
            The name of a subgroup or of a gap between subgroups. Default: all students.

        Returns
        -------
        matplotlib.figure.Figure
            One row per country, in rank order.

        Raises
        ------
        ResultsError
            If an argument is not in the results, or no universe with positive weight finished.
        """
        return make_figure(self, "league", statistic=statistic, cycle=cycle, subgroup=subgroup)

    def plot_ranks(
        self, statistic: str | None = None, cycle: object = None, *, subgroup: object = None
    ) -> Figure:
        """Plot the weighted share of universes in which each country has each rank.

        Parameters
        ----------
        statistic : str, optional
            The name of a statistic. Default: the mean, or else the first statistic of the run.
        cycle : str or int, optional
            The cycle. Default: the latest.
        subgroup : str, optional
            The name of a subgroup or of a gap between subgroups. Default: all students.

        Returns
        -------
        matplotlib.figure.Figure
            A heat map of countries by ranks.

        Raises
        ------
        ResultsError
            If an argument is not in the results, or no universe with positive weight finished.
        """
        return make_figure(self, "ranks", statistic=statistic, cycle=cycle, subgroup=subgroup)

    def plot_pairs(
        self, statistic: str | None = None, cycle: object = None, *, subgroup: object = None
    ) -> Figure:
        """Plot, for each pair of countries, the weighted share of universes with one above the other.

        Parameters
        ----------
        statistic : str, optional
            The name of a statistic. Default: the mean, or else the first statistic of the run.
        cycle : str or int, optional
            The cycle. Default: the latest.
        subgroup : str, optional
            The name of a subgroup or of a gap between subgroups. Default: all students.

        Returns
        -------
        matplotlib.figure.Figure
            A heat map of countries by countries. A tie counts half for each side.

        Raises
        ------
        ResultsError
            If an argument is not in the results, or no universe with positive weight finished.
        """
        return make_figure(self, "pairs", statistic=statistic, cycle=cycle, subgroup=subgroup)

    def plot_trends(
        self,
        statistic: str | None = None,
        *,
        from_cycle: object = None,
        to_cycle: object = None,
        subgroup: object = None,
    ) -> Figure:
        """Plot each country's change, its errors, and the weighted share of universes in which it rises.

        Parameters
        ----------
        statistic : str, optional
            The name of a statistic. Default: the mean, or else the first statistic of the run.
        from_cycle, to_cycle : str or int, optional
            The cycles of the trend. Default: the first and the last.
        subgroup : str, optional
            The name of a subgroup or of a gap between subgroups. Default: all students.

        Returns
        -------
        matplotlib.figure.Figure
            One row per country, in rank order.

        Raises
        ------
        ResultsError
            If an argument is not in the results, or no universe with positive weight finished.
        """
        return make_figure(
            self, "trends", statistic=statistic, from_cycle=from_cycle, to_cycle=to_cycle, subgroup=subgroup
        )

    def plot_sensitivity(
        self,
        statistic: str | None = None,
        cycle: object = None,
        *,
        from_cycle: object = None,
        to_cycle: object = None,
        subgroup: object = None,
    ) -> Figure:
        """Plot each choice's share of the variance of each country's estimate or trend.

        Parameters
        ----------
        statistic : str, optional
            The name of a statistic. Default: the mean, or else the first statistic of the run.
        cycle : str or int, optional
            The cycle. Default: the latest.
        from_cycle, to_cycle : str or int, optional
            Either or both select a trend instead of a cycle. Mutually exclusive with `cycle`.
        subgroup : str, optional
            The name of a subgroup or of a gap between subgroups. Default: all students.

        Returns
        -------
        matplotlib.figure.Figure
            A heat map of total effects, or of main effects if a sampled grid provides only those.

        Raises
        ------
        ResultsError
            If an argument is not in the results, the spec lists no choices, or no universe with positive
            weight finished.
        """
        return make_figure(
            self,
            "sensitivity",
            statistic=statistic,
            cycle=cycle,
            from_cycle=from_cycle,
            to_cycle=to_cycle,
            subgroup=subgroup,
        )

    def plot_errors(
        self,
        cycle: object = None,
        *,
        from_cycle: object = None,
        to_cycle: object = None,
        subgroup: object = None,
    ) -> Figure:
        """Plot model error against sampling error for every statistic.

        Parameters
        ----------
        cycle : str or int, optional
            The cycle. Default: the latest.
        from_cycle, to_cycle : str or int, optional
            Either or both select a trend instead of a cycle. Mutually exclusive with `cycle`.
        subgroup : str, optional
            The name of a subgroup or of a gap between subgroups. Default: all students.

        Returns
        -------
        matplotlib.figure.Figure
            One scatter plot per statistic, with one point per country.

        Raises
        ------
        ResultsError
            If an argument is not in the results, the run lacks sampling errors or two finished universes, or
            no universe with positive weight finished.
        """
        return make_figure(
            self, "errors", cycle=cycle, from_cycle=from_cycle, to_cycle=to_cycle, subgroup=subgroup
        )

    def plot_curve(
        self,
        country: str,
        statistic: str | None = None,
        cycle: object = None,
        *,
        from_cycle: object = None,
        to_cycle: object = None,
        subgroup: object = None,
    ) -> Figure:
        """Plot the specification curve of one country's estimate or trend.

        Parameters
        ----------
        country : str
            The country code.
        statistic : str, optional
            The name of a statistic. Default: the mean, or else the first statistic of the run.
        cycle : str or int, optional
            The cycle. Default: the latest.
        from_cycle, to_cycle : str or int, optional
            Either or both select a trend instead of a cycle. Mutually exclusive with `cycle`.
        subgroup : str, optional
            The name of a subgroup or of a gap between subgroups. Default: all students.

        Returns
        -------
        matplotlib.figure.Figure
            The estimates of all universes in ascending order, above a grid of their options.

        Raises
        ------
        ResultsError
            If an argument is not in the results, or no universe with positive weight finished.
        """
        return make_figure(
            self,
            "curve",
            country=country,
            statistic=statistic,
            cycle=cycle,
            from_cycle=from_cycle,
            to_cycle=to_cycle,
            subgroup=subgroup,
        )

    def _repr_html_(self) -> str:
        return render_notebook_html(self)


def load(folder: str | Path) -> Results:
    """Open stored results. Neither the data nor the cache is needed.

    Parameters
    ----------
    folder : str or pathlib.Path
        The output directory of a run.

    Returns
    -------
    Results
        The results, whose tables are read on first access.

    Raises
    ------
    ResultsError
        If `folder` does not contain readable results.
    """
    return Results(folder)
