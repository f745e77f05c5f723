import matplotlib as mpl
import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from multiverse.cli import app
from multiverse.cli.commands.figure import FIGURE_NAMES_HELP
from multiverse.errors import ResultsError
from multiverse.report.figures.catalog import FIGURES
from tests.results.synthetic import filter_rows


def get_row_labels(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def get_heatmap_values(axes):
    return axes.collections[0].get_array().filled(np.nan)


def test_league_and_trends_draw_each_error_around_the_estimate(results):
    cases = (
        (results.plot_league("sd", 2018), filter_rows(results.summary, statistic="sd", cycle="2018")),
        (
            results.plot_trends(from_cycle=2018),
            filter_rows(results.trend_summary, statistic="mean", from_cycle="2018", to_cycle="2023"),
        ),
    )
    for figure, summary in cases:
        (axes,), summary = figure.axes, summary.sort_values("rank")
        assert get_row_labels(axes) == summary["country"].tolist()
        bars = {bar.get_label(): np.array(bar.get_segments())[..., 0] for bar in axes.collections}
        for name, key in (("sampling", "se"), ("linking", "le"), ("model", "me")):
            assert_allclose(
                bars[f"± {name} error"], summary[["estimate"]].to_numpy() + np.outer(summary[key], [-1, 1])
            )


def test_heatmaps_match_stored_shares(results):
    keys = {"statistic": "mean", "cycle": "2023"}
    axes = results.plot_ranks().axes[0]
    ranks = filter_rows(results.ranks, **keys).pivot(index="country", columns="rank", values="share")
    assert_allclose(np.nan_to_num(get_heatmap_values(axes)), ranks.loc[get_row_labels(axes)].fillna(0))
    axes = results.plot_pairs().axes[0]
    above = filter_rows(results.pairs, **keys).pivot(index="country", columns="other", values="share_above")
    assert_allclose(
        get_heatmap_values(axes).clip(0, 1), above.loc[get_row_labels(axes), get_row_labels(axes)], atol=1e-12
    )
    axes = results.plot_sensitivity().axes[0]
    shares = filter_rows(results.sensitivity, **keys).pivot(index="country", columns="choice", values="share")
    assert_allclose(
        get_heatmap_values(axes),
        shares.loc[get_row_labels(axes), [label.get_text() for label in axes.get_xticklabels()]],
    )


def test_curve_and_error_plots_match_stored_estimates(results):
    country_rows = filter_rows(results.estimates, country="FIN", statistic="mean", cycle="2023").sort_values(
        "estimate"
    )
    curve_axes, grid_axes = results.plot_curve("FIN").axes
    assert_allclose(curve_axes.lines[1].get_ydata(), country_rows["estimate"])
    assert get_row_labels(grid_axes)[:3] == ["irf", "2pl", "1pl"]
    assert np.isfinite(get_heatmap_values(grid_axes)[0]).tolist() == (country_rows["irf"] == "2pl").tolist()
    points = results.plot_errors(2013).axes[1].collections[0].get_offsets()
    assert_allclose(points, filter_rows(results.summary, statistic="sd", cycle="2013")[["se", "me"]])


def test_notebook_png_does_not_change_rc_params(results):
    assert results.plot_ranks()._repr_png_().startswith(b"\x89PNG")
    assert mpl.rcParams["text.parse_math"] and mpl.rcParams["font.size"] == 10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda results: results.plot_league("men"), "Did you mean 'mean'"),
        (lambda results: results.plot_curve("FINN"), "Did you mean 'FIN'"),
        (lambda results: results.plot_trends(from_cycle=2023), "Valid: 2013 to 2023"),
        (lambda results: results.plot_errors(2013, to_cycle=2023), "either a cycle"),
    ],
)
def test_invalid_argument_error_suggests_fix(results, call, message):
    with pytest.raises(ResultsError, match=message):
        call(results)


def invoke_figure_command(results, *arguments):
    return CliRunner().invoke(app, ["figure", str(results.folder), *map(str, arguments)])


@pytest.mark.parametrize(("suffix", "signature"), [("svg", b"<?xml"), ("pdf", b"%PDF"), ("png", b"\x89PNG")])
def test_the_command_writes_each_format(results, tmp_path, suffix, signature):
    output_path = tmp_path / f"curve.{suffix}"
    result = invoke_figure_command(
        results, "curve", "--country", "FIN", "--weighting", "bic", "--out", output_path
    )
    assert result.exit_code == 0 and output_path.read_bytes().startswith(signature)
    assert b"/Type3" not in output_path.read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("leage --out x.svg", "Did you mean 'league'"),
        ("league --out x.doc", ".svg"),
        ("curve --out x.svg", "needs a country"),
        ("league --country FIN --out x.svg", "takes no country"),
    ],
)
def test_command_rejects_invalid_arguments(results, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = invoke_figure_command(results, *arguments.split())
    assert result.exit_code == 2 and message in result.output and not list(tmp_path.iterdir())


def test_the_help_names_every_figure():
    assert all(name in FIGURE_NAMES_HELP for name in FIGURES)
