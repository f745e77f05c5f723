"""The compiled loops of the conditioning stage, in which students have their own prior or ability."""

import numpy as np

from multiverse.arrays import FloatArray, IntArray
from multiverse.irt.kernels.unidimensional import compile_kernel

_MAX_Z_SCORE = (
    30.0  # in SDs. Further out a prior is taken as 0, which keeps it clear of slow, subnormal numbers.
)
_STRIDE = np.uint32(8)


@compile_kernel
def _fill_normal_densities(
    nodes: FloatArray, mean: float, sd: float, densities: FloatArray, ratios: FloatArray
) -> None:
    """Write exp(-z^2 / 2) at equally spaced nodes. A mean far outside them is taken as just within reach.

    Ratios of neighbouring densities are geometric, so four calls of exp serve all nodes, and past the first
    few the recurrence takes strides that vectorise.
    """
    if not np.isfinite(mean + sd):
        densities[:] = np.nan
        return
    spacing = nodes[1] - nodes[0]
    width = spacing / sd
    center = min(
        max((mean - nodes[0]) / spacing, -_MAX_Z_SCORE / 2 / width), len(nodes) - 1 + _MAX_Z_SCORE / 2 / width
    )
    low = np.uint32(max(center - _MAX_Z_SCORE / width + 1, 0))
    high = np.uint32(min(center + _MAX_Z_SCORE / width, len(nodes)))
    z = (low - center) * width
    value, ratio, decay = np.exp(-z * z / 2), np.exp(-width * (z + width / 2)), np.exp(-width * width)
    stride_ratio, stride_decay = np.exp(-8 * width * (z + 4 * width)), decay**8
    if high - low < len(nodes):
        densities[:] = 0.0
    for node in range(low, min(low + _STRIDE, high)):
        densities[node], ratios[node] = value, stride_ratio
        value *= ratio
        ratio *= decay
        stride_ratio *= stride_decay
    stride_decay **= 8
    for node in range(low + _STRIDE, high):
        densities[node] = densities[node - _STRIDE] * ratios[node - _STRIDE]
        ratios[node] = ratios[node - _STRIDE] * stride_decay


@compile_kernel
def integrate_likelihoods(
    likelihoods: FloatArray,
    rows: IntArray,
    means: FloatArray,
    sds: FloatArray,
    nodes: FloatArray,
    shapes: FloatArray,
    levels: IntArray,
    weights: FloatArray,
    posterior_sums: FloatArray,
    posteriors: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return each student's marginal likelihood, and the moments that its derivatives need.

    The prior is `shapes[level]` times a normal density, summing to 1 over the equally spaced `nodes`. The
    moments are the means of z to z^4, where z = (node - mean) / sd, as [posterior or prior, power, student].
    Adds each weighted posterior to `posterior_sums[level]`, and writes it to `posteriors` if that has any
    rows.
    """
    node_count = len(nodes)
    marginals, moments = np.empty(len(rows)), np.empty((2, 4, len(rows)))
    prior, joint = np.empty(node_count), np.empty(node_count)
    for student in range(len(rows)):
        mean, inverse_sd, row, level = means[student], 1 / sds[student], rows[student], levels[student]
        _fill_normal_densities(nodes, mean, sds[student], prior, joint)
        m0 = m1 = m2 = m3 = m4 = p0 = p1 = p2 = p3 = p4 = 0.0
        for node in range(node_count):
            z = (nodes[node] - mean) * inverse_sd
            prior_weight = prior[node] * shapes[level, node]
            joint[node] = joint_weight = prior_weight * likelihoods[row, node]
            m0, p0 = m0 + joint_weight, p0 + prior_weight
            m1, p1 = m1 + joint_weight * z, p1 + prior_weight * z
            m2, p2 = m2 + joint_weight * z**2, p2 + prior_weight * z**2
            m3, p3 = m3 + joint_weight * z**3, p3 + prior_weight * z**3
            m4, p4 = m4 + joint_weight * z**4, p4 + prior_weight * z**4
        marginals[student] = m0 / p0
        for power, (posterior_sum, prior_sum) in enumerate(((m1, p1), (m2, p2), (m3, p3), (m4, p4))):
            moments[0, power, student], moments[1, power, student] = posterior_sum / m0, prior_sum / p0
        factor = weights[student] / m0
        for node in range(node_count):
            posterior_sums[level, node] += joint[node] * factor
        if len(posteriors):
            for node in range(node_count):
                posteriors[student, node] = joint[node] / m0
    return marginals, moments


@compile_kernel
def sum_terms_at_abilities(
    codes: IntArray, sets: IntArray, terms: FloatArray, positions: FloatArray
) -> FloatArray:
    """Sum `terms[sets[item], codes[row, item], node, term]` over the items, to [row, term].

    The node is interpolated at each row's fractional position.
    """
    sums = np.zeros((len(codes), terms.shape[3]))
    for row in range(len(codes)):
        node = int(positions[row])
        fraction = positions[row] - node
        for item in range(len(sets)):
            code = codes[row, item]
            if code > 0:
                for term in range(terms.shape[3]):
                    low, high = terms[sets[item], code, node, term], terms[sets[item], code, node + 1, term]
                    sums[row, term] += low + fraction * (high - low)
    return sums
