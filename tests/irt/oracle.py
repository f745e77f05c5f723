"""A reference implementation of the weighted multi-group marginal likelihood, independent of the package.

An item is a vector: slope a, intercepts c_1..c_K, and for the 3PL the logit of its asymptote. A group is its
mean and log SD. `credit[student, item, score]` says how much of each score a response counts for.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import anderson, minimize
from scipy.special import expit, log_softmax, logsumexp


def compute_log_curves(item, max_score, nodes):
    """Return log P(score | ability), as [score, node]."""
    scores = np.arange(max_score + 1)
    log_probabilities = log_softmax(
        item[0] * np.outer(scores, nodes) + np.r_[0, item[1 : max_score + 1]][:, None], axis=0
    )
    if len(item) == max_score + 1:
        return log_probabilities
    guessing = expit(item[2])
    return np.array(
        [
            np.log(1 - guessing) + log_probabilities[0],
            np.log(guessing + (1 - guessing) * np.exp(log_probabilities[1])),
        ]
    )


def build_credit(scores, max_scores, omitted_credit=None):
    """Return the credit of `scores[student, item]`, in which NaN is not administered and 9 is omitted.

    An omission counts as the share `omitted_credit[item]` of score 1 and the rest of score 0; without
    `omitted_credit` it is ignored.
    """
    credit = (scores[:, :, None] == np.arange(max(max_scores) + 1)).astype(float)
    if omitted_credit is not None:
        credit[:, :, 0] += (scores == 9) * (1 - omitted_credit)
        credit[:, :, 1] += (scores == 9) * omitted_credit
    return credit


def compute_jacobian(function, point, step=1e-5):
    """Return central differences, as [coordinate, ...]."""
    perturbations = step * np.eye(len(point))
    return np.array(
        [
            (function(point + perturbation) - function(point - perturbation)) / (2 * step)
            for perturbation in perturbations
        ]
    )


@dataclass(frozen=True)
class Oracle:
    """Parameters are one vector: the items end to end, each of `sizes[item]` values, and then the groups."""

    credit: np.ndarray
    max_scores: np.ndarray
    sizes: np.ndarray
    group: np.ndarray
    weights: np.ndarray
    nodes: np.ndarray

    def pack_parameters(self, items, groups):
        return np.concatenate([*(item[:size] for item, size in zip(items, self.sizes, strict=True)), *groups])

    def unpack_parameters(self, vector):
        *items, groups = np.split(vector, self.sizes.cumsum())
        return items, groups.reshape(-1, 2)

    def compute_log_joint(self, vector):
        """Return the log joint density as [student, node]."""
        items, groups = self.unpack_parameters(vector)
        priors = log_softmax(-0.5 * ((self.nodes - groups[:, :1]) / np.exp(groups[:, 1:])) ** 2, axis=1)
        curves = np.zeros((*self.credit.shape[1:], len(self.nodes)))
        for item_index, (item, max_score) in enumerate(zip(items, self.max_scores, strict=True)):
            curves[item_index, : max_score + 1] = compute_log_curves(item, max_score, self.nodes)
        return priors[self.group] + np.tensordot(self.credit, curves, 2)

    def compute_log_likelihood(self, vector):
        return self.weights @ logsumexp(self.compute_log_joint(vector), axis=1)

    def compute_objective(self, vector):
        """Return the log-likelihood plus the log priors of the 3PL items.

        The logit of an asymptote is N(-1.4, 1). The prior of a slope on the standardized scale is flat up to
        3, and has normal tails with SD 0.5.
        """
        item_ends = self.sizes.cumsum()[self.sizes > self.max_scores + 1]
        logits, slopes = vector[item_ends - 1], self.standardize_scale(vector, False)[item_ends - 3]
        slope_excesses = np.maximum(np.abs(slopes) - 3, 0)
        log_prior = -0.5 * np.sum((logits + 1.4) ** 2) - 0.5 * np.sum((slope_excesses / 0.5) ** 2)
        return self.compute_log_likelihood(vector) + log_prior

    def compute_gradient(self, vector):
        return compute_jacobian(self.compute_objective, vector)

    def compute_weighted_posteriors(self, vector):
        return self.weights[:, None] * np.exp(log_softmax(self.compute_log_joint(vector), axis=1))

    def compute_distributions(self, vector):
        """Return each group's summed posterior, [group, node], summing to 1."""
        posteriors = self.compute_weighted_posteriors(vector)
        posterior_sums = np.array(
            [posteriors[self.group == group].sum(axis=0) for group in np.unique(self.group)]
        )
        return posterior_sums / posterior_sums.sum(axis=1, keepdims=True)

    def compute_item_fit(self, vector):
        """Return RMSD and MD as [group, item], NaN where a group has no response."""
        posteriors, distributions = (
            self.compute_weighted_posteriors(vector),
            self.compute_distributions(vector),
        )
        rmsd, md = np.full((2, len(distributions), len(self.sizes)), np.nan)
        for item_index, (item, max_score) in enumerate(
            zip(self.unpack_parameters(vector)[0], self.max_scores, strict=True)
        ):
            for group, density in enumerate(distributions):
                is_member = self.group == group
                counts = self.credit[is_member, item_index, : max_score + 1].T @ posteriors[is_member]
                if counts.any():
                    residuals = counts / counts.sum(axis=0) - np.exp(
                        compute_log_curves(item, max_score, self.nodes)
                    )
                    rmsd[group, item_index] = np.sqrt((residuals**2).sum(axis=0) @ density / (max_score + 1))
                    md[group, item_index] = np.arange(max_score + 1) @ residuals @ density / max_score
        return rmsd, md

    def find_free_parameters(self, fixed_slopes):
        """Return the mask of the coordinates that are estimated when the first group identifies the scale."""
        is_free = np.ones(self.sizes.sum() + 2 * (self.group.max() + 1), bool)
        is_free[self.sizes.cumsum() - self.sizes] = not fixed_slopes
        is_free[self.sizes.sum() : self.sizes.sum() + 2] = False, fixed_slopes
        return is_free

    def maximize_objective(self, fixed_slopes):
        """Run BFGS on numerical derivatives, from slopes of 1 and all other parameters 0."""
        vector, is_free = (
            self.pack_parameters(np.eye(self.sizes.max())[0 * self.sizes], []),
            self.find_free_parameters(fixed_slopes),
        )
        vector = np.pad(vector, (0, len(is_free) - len(vector)))

        def compute_loss(values):
            vector[is_free] = values
            return -self.compute_objective(vector) / 200

        vector[is_free] = minimize(compute_loss, vector[is_free], method="BFGS", options={"gtol": 2e-5}).x
        return vector

    def standardize_scale(self, vector, fixed_slopes):
        """Return the same model on the scale where the groups' mixture has mean 0 and, with free slopes, SD
        1.
        """
        items, groups = self.unpack_parameters(vector.copy())
        mixture_mean = groups[:, 0].mean()
        mixture_sd = 1 if fixed_slopes else np.sqrt(np.exp(2 * groups[:, 1]).mean() + groups[:, 0].var())
        for item, max_score in zip(items, self.max_scores, strict=True):
            item[1 : max_score + 1] += np.arange(1, max_score + 1) * item[0] * mixture_mean
            item[0] *= mixture_sd
        return self.pack_parameters(
            items, np.c_[(groups[:, 0] - mixture_mean) / mixture_sd, groups[:, 1] - np.log(mixture_sd)]
        )


def fit_rasch_by_em(scores, group, weights, nodes, start):
    """Return means and SDs at the fixed point of the textbook EM for the Rasch model, with the first mean
    held at 0.

    Each group's `weights` sum to 1. `start` has the intercepts, the means but the first, and the SDs.
    """
    correct, incorrect, members = (scores == 1) * 1.0, (scores == 0) * 1.0, np.eye(group.max() + 1)[group]

    def split_parameters(vector):
        intercepts, means, sds = np.split(vector, [scores.shape[1], -members.shape[1]])
        return intercepts, np.r_[0, means], sds

    def run_em_cycle(vector):
        intercepts, means, sds = split_parameters(vector)
        curves = expit(nodes + intercepts[:, None])
        priors = -0.5 * ((nodes - means[:, None]) / sds[:, None]) ** 2
        posteriors = np.exp(correct @ np.log(curves) + incorrect @ np.log(1 - curves) + priors[group])
        posteriors *= (weights / posteriors.sum(axis=1))[:, None]
        correct_counts, posterior_sums = correct.T @ posteriors, members.T @ posteriors
        response_counts = correct_counts + incorrect.T @ posteriors
        newton = (correct_counts - response_counts * curves).sum(axis=1) / (
            response_counts * curves * (1 - curves)
        ).sum(axis=1)
        means = np.r_[0, posterior_sums[1:] @ nodes]
        return np.r_[
            intercepts + newton,
            means[1:],
            np.sqrt((posterior_sums * (nodes - means[:, None]) ** 2).sum(axis=1)),
        ]

    return split_parameters(
        anderson(
            lambda vector: run_em_cycle(vector) - vector,
            start,
            alpha=1,
            M=20,
            w0=1e-6,
            f_tol=1e-7,
            line_search=None,
        )
    )[1:]
