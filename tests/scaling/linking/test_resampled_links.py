"""The sampling errors of links, against their SD over simulated item parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import hadamard

from multiverse.irt.irf.response_functions import PartialCredit
from multiverse.scaling.linking import methods
from multiverse.scaling.linking.link import LinkInput, link_scales
from multiverse.scaling.linking.scales import ScaleParameters
from multiverse.scaling.resamples import Resamples

SCALE_COUNT, ITEM_COUNT, REPLICATE_COUNT = 4, 16, 16
IRFS = (PartialCredit(1),) * ITEM_COUNT
PARAMETER_SE = 0.1
SAMPLE_COUNT, REPLICATED_SAMPLE_COUNT = 200, 4
# The variance multiplier, and the matrix that maps the zones' sampling errors to the replicates' deviations.
DESIGNS = {"jk2": (1, np.eye(REPLICATE_COUNT)), "fay": (4 / REPLICATE_COUNT, hadamard(REPLICATE_COUNT) / 2)}


def compute_links(method, parameters, resamples):
    """Return the shifts and log scales [resample, 2 * scale] of `parameters[resample, scale, item, 2]`."""
    is_administered = np.ones(parameters.shape[1:3], bool)
    link_input = LinkInput(
        names=tuple(map(str, range(SCALE_COUNT))),
        parameters=parameters,
        is_administered=is_administered,
        has_all_scores=is_administered,
        irfs=IRFS,
        item_units=tuple(map(str, range(ITEM_COUNT))),
        resamples=resamples,
    )
    link = link_scales(method, link_input)
    return np.c_[link.shift, np.log(link.scale)]


def build_replicates(count, multiplier):
    return Resamples(("1",) * count, replicate_multipliers=(multiplier,) * count)


def draw_true_parameters(generator, dif_share):
    shape = SCALE_COUNT, ITEM_COUNT
    slopes = np.broadcast_to(generator.uniform(0.8, 1.8, ITEM_COUNT), shape)
    dif_effects = generator.choice([-0.6, 0.6], shape) * (generator.random(shape) < dif_share)
    return np.stack([slopes, -slopes * (generator.normal(size=ITEM_COUNT) + dif_effects)], axis=-1)


@pytest.mark.parametrize("dif_share", [0, 0.2])
@pytest.mark.parametrize(
    "method",
    [methods.AlignmentLinking(), methods.HabermanLinking(power=0.5), methods.HabermanLinking(power=1)],
    ids=["alignment", "haberman-0.5", "haberman-1"],
)
def test_robust_links_have_the_errors_of_their_estimates(method, dif_share):
    generator = np.random.default_rng(0)
    truth = draw_true_parameters(generator, dif_share)
    samples = truth + generator.normal(0, PARAMETER_SE, (SAMPLE_COUNT, 1, *truth.shape))
    # Each sample is solved as a problem of its own, in one batch.
    scales = ScaleParameters(samples[:, 0], np.ones(samples.shape[:1] + truth.shape[:2], bool), IRFS)
    first_link, solver = method.solve_link(scales.select_resamples(slice(1)))
    true_variances = solver(scales, first_link.repeat(SAMPLE_COUNT, axis=0))[:, : 2 * SCALE_COUNT].var(axis=0)
    for multiplier, zone_weights in DESIGNS.values():
        variances = []
        for sample in samples[:REPLICATED_SAMPLE_COUNT]:
            zone_errors = generator.normal(
                0, PARAMETER_SE / np.sqrt(REPLICATE_COUNT), (REPLICATE_COUNT, *truth.shape)
            )
            parameters = np.concatenate([sample, sample + np.tensordot(zone_weights, zone_errors, 1)])
            links = compute_links(method, parameters, build_replicates(REPLICATE_COUNT, multiplier))
            variances.append(multiplier * ((links[1:] - links[0]) ** 2).sum(axis=0))
        # Between these ratios, a 95% interval covers 92 to 98%.
        assert 0.89 < np.sqrt(np.mean(variances) / true_variances.mean()) < 1.19


@pytest.mark.parametrize("slope", [-0.1, 0.02, 15])
@pytest.mark.parametrize("method", [methods.MeanMeanLinking(), methods.MeanSigmaLinking()], ids=["mm", "ms"])
def test_a_replicate_with_a_diverging_slope_is_linked_like_an_independent_run(method, slope):
    generator = np.random.default_rng(1)
    full_sample = draw_true_parameters(generator, 0.2)
    replicate = full_sample + generator.normal(0, 0.02, full_sample.shape)
    replicate[1, 3] = slope, 1.5
    links = compute_links(method, np.stack([full_sample, replicate]), build_replicates(1, 1))
    assert_allclose(links[1], compute_links(method, replicate[None], Resamples())[0], atol=1e-6)
