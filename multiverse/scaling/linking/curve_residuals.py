"""The criterion of Haebara and Stocking-Lord linking: its residuals, gradients and Gauss-Newton steps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from multiverse.arrays import FloatArray, IntArray
from multiverse.irt.irf.response_functions import (
    DIFFERENCE_STEP,
    build_score_multiples,
    group_by_irf,
    rescale_items,
)
from multiverse.scaling.linking.scales import (
    SMOOTHING,
    ScaleParameters,
    build_free_mask,
    compute_robust_loss,
    solve_zero_sum,
)

_MIN_CURVATURE = 0.3


@dataclass(frozen=True)
class CurveCriterion:
    """A curve-matching loss. `nodes` are on each scale's own ability metric, and have normal weights."""

    nodes: FloatArray
    uses_test_curves: bool
    power: float = 2
    smoothing: float = SMOOTHING

    @cached_property
    def weights(self) -> FloatArray:
        density = np.exp(-(self.nodes**2) / 2)
        return density / density.sum()


@dataclass(frozen=True)
class IrfResiduals:
    """The residuals [resample, scale, item, score, node] of the `items` that share a response function.

    `derivatives[resample, scale, item, parameter, score, node]` are those of the joint curves.
    """

    items: IntArray
    parameter_count: int
    residuals: FloatArray
    weights: FloatArray
    derivatives: FloatArray


class CurveResiduals:
    """The joint curves minus each scale's fitted curves, with the joint parameters rescaled to that scale."""

    def __init__(
        self, scales: ScaleParameters, criterion: CurveCriterion, targets: list[FloatArray], links: FloatArray
    ) -> None:
        self.scales, self.criterion = scales, criterion
        self.shift, self.scale = scales.unpack_links(links)
        self.joint_parameters = links[:, 2 * scales.scale_count :].reshape(
            len(links), 1, *scales.parameters.shape[2:]
        )
        self.score_multiples = build_score_multiples(scales.max_scores, self.joint_parameters.shape[-1])
        self.losses, self.irf_residuals = np.zeros(len(links)), []
        rescaled = rescale_items(self.joint_parameters, scales.irfs, self.shift, self.scale)
        for (irf, items), target in zip(group_by_irf(scales.irfs).items(), targets, strict=True):
            parameters = rescaled[:, :, items, : irf.parameter_count]
            curves = irf.compute_probabilities(parameters, criterion.nodes)
            derivatives = irf.compute_log_gradients(parameters, criterion.nodes, curves)
            derivatives *= curves[..., None, :, :]
            residuals = curves - target
            losses, weights = compute_robust_loss(residuals, criterion.power, criterion.smoothing)
            item_losses = losses.reshape(-1, curves.shape[-2] * curves.shape[-1]) @ np.tile(
                criterion.weights, curves.shape[-2]
            )
            self.losses += (item_losses.reshape(curves.shape[:3]) * scales.item_weights[:, :, items]).sum(
                axis=(1, 2)
            )
            self.irf_residuals.append(
                IrfResiduals(items, irf.parameter_count, residuals, weights * criterion.weights, derivatives)
            )

    def compute_gradients(self) -> tuple[FloatArray, FloatArray]:
        """Return the link gradients [resample, 2 * scale] and item gradients [resample, item, parameter]."""
        item_gradients = np.zeros_like(self.scales.parameters)
        for block in self.irf_residuals:
            item_gradients[:, :, block.items, : block.parameter_count] = np.einsum(
                "vgipkq,vgikq->vgip", block.derivatives, block.residuals * block.weights
            )
        item_gradients *= self.scales.item_weights[..., None]
        if self.criterion.uses_test_curves:
            residuals, derivatives = self.test_curves
            link_gradients = np.einsum(
                "vlgq,vgq->vlg",
                self.chain_to_links(derivatives).sum(axis=3),
                residuals * self.criterion.weights,
            )
        else:
            link_gradients = self.chain_to_links(item_gradients[..., None]).sum(axis=(3, 4))
        joint_gradients = self.chain_to_joint(item_gradients[..., None]).sum(axis=(1, 4))
        return link_gradients.reshape(len(link_gradients), -1), joint_gradients

    @cached_property
    def test_curves(self) -> tuple[FloatArray, FloatArray]:
        """The test curve residuals [resample, scale, node], and each item's expected-score derivatives."""
        node_count, is_usable = len(self.criterion.nodes), self.scales.is_usable
        residuals = np.zeros((*is_usable.shape, node_count))
        derivatives = np.zeros((*self.scales.parameters.shape, node_count))
        for block in self.irf_residuals:
            scores = range(1, block.residuals.shape[-2])
            residuals[:, :, block.items] = sum(score * block.residuals[..., score, :] for score in scores)
            derivatives[:, :, block.items, : block.parameter_count] = sum(
                score * block.derivatives[..., score, :] for score in scores
            )
        return np.einsum("vgiq,vgi->vgq", residuals, is_usable), derivatives * is_usable[..., None, None]

    def chain_to_links(self, derivatives: FloatArray) -> FloatArray:
        """Convert [resample, scale, item, parameter, n] to [resample, mu or sigma, scale, item, n]."""
        if not self.scales.has_default_rescaling.all():
            return np.einsum("vgipn,lvgip->vlgin", derivatives, self._jacobian[:2])
        shift_derivatives = np.einsum("vgipn,ip->vgin", derivatives, self.score_multiples)
        return (
            np.stack([shift_derivatives, derivatives[..., 0, :] * self.scale[..., None]], axis=1)
            * self.joint_parameters[:, None, ..., :1]
        )

    def chain_to_joint(self, derivatives: FloatArray) -> FloatArray:
        """Convert derivatives in the rescaled parameters to those in the joint ones, of the same shape."""
        if not self.scales.has_default_rescaling.all():
            return np.einsum("vgipn,rvgip->vgirn", derivatives, self._jacobian[2:])
        joint_derivatives = derivatives.copy()
        joint_derivatives[..., 0, :] *= self.scale[..., None]
        joint_derivatives[..., 0, :] += (
            np.einsum("vgipn,ip->vgin", derivatives, self.score_multiples) * self.shift[..., None]
        )
        return joint_derivatives

    @cached_property
    def _jacobian(self) -> FloatArray:
        """The central-difference derivatives of the rescaled [resample, scale, item, parameter].

        A leading axis runs over mu, log sigma and the joint parameters.
        """
        perturbations = DIFFERENCE_STEP * np.eye(2 + self.joint_parameters.shape[-1])[:, None, None, None]
        upper, lower = (
            rescale_items(
                self.joint_parameters + perturbation[..., 2:],
                self.scales.irfs,
                self.shift + perturbation[..., 0],
                self.scale * np.exp(perturbation[..., 1]),
            )
            for perturbation in (perturbations, -perturbations)
        )
        return (upper - lower) / (2 * DIFFERENCE_STEP)


class GaussNewtonSystem:
    """The Gauss-Newton equations of one resample, with the joint parameters eliminated."""

    def __init__(self, residuals: CurveResiduals) -> None:
        scales, criterion = residuals.scales, residuals.criterion
        scale_count, parameter_count = scales.scale_count, scales.parameters.shape[-1]
        item_hessians = np.zeros((*scales.parameters.shape, parameter_count))
        for block in residuals.irf_residuals:
            # The loss's second derivative over its least-squares weight, kept well above 0.
            curvature = 1 + (criterion.power - 2) * block.residuals**2 / (
                block.residuals**2 + criterion.smoothing
            )
            weighted_derivatives = (
                block.derivatives * (block.weights * np.maximum(curvature, _MIN_CURVATURE))[..., None, :, :]
            )
            item_hessians[:, :, block.items, : block.parameter_count, : block.parameter_count] = np.einsum(
                "vgipkq,vgirkq->vgipr", weighted_derivatives, block.derivatives
            )
        item_hessians *= scales.item_weights[..., None, None]

        joint_rescaled = residuals.chain_to_joint(item_hessians).swapaxes(3, 4)
        joint_joint = residuals.chain_to_joint(joint_rescaled)[0].sum(axis=0)
        self._item_link = residuals.chain_to_links(joint_rescaled)[0].reshape(
            2 * scale_count, -1, parameter_count
        )
        if criterion.uses_test_curves:
            derivatives = residuals.test_curves[1]
            link_derivatives = residuals.chain_to_links(derivatives)[0].sum(axis=2)
            link_link = np.einsum("lgq,mgq->lgm", link_derivatives * criterion.weights, link_derivatives)
            link_item = np.einsum(
                "lgq,gipq->lgip",
                link_derivatives * criterion.weights,
                residuals.chain_to_joint(derivatives)[0],
            )
            link_item = link_item.reshape(self._item_link.shape)
        else:
            link_rescaled = np.moveaxis(residuals.chain_to_links(item_hessians), 1, -1)
            link_link, link_item = residuals.chain_to_links(link_rescaled)[0].sum(axis=2), self._item_link

        is_free = np.arange(parameter_count) < np.array([irf.parameter_count for irf in scales.irfs])[:, None]
        is_free &= ~scales.prior_shape_mask
        is_free[:, 0] &= not scales.has_fixed_slopes
        joint_joint *= is_free[:, :, None] & is_free[:, None, :]
        np.einsum("ipp->ip", joint_joint)[:] += 1e-9 + ~is_free
        self._item_inverse = np.linalg.inv(joint_joint) * is_free[:, None, :]
        self._link_item = np.einsum("lip,ipr->lir", link_item, self._item_inverse).reshape(
            2 * scale_count, -1
        )
        matrix = np.einsum("lgm,gh->lgmh", link_link, np.eye(scale_count)).reshape(
            2 * scale_count, 2 * scale_count
        )
        matrix -= self._link_item @ self._item_link.reshape(2 * scale_count, -1).T
        self._link_inverse = solve_zero_sum(
            matrix, np.eye(2 * scale_count), build_free_mask(scales), scale_count
        )

    def compute_step(self, link_gradients: FloatArray, item_gradients: FloatArray) -> FloatArray:
        """Return the steps [resample, n] in the link vector, each scaled to a maximum norm of at most 1."""
        resample_count = len(link_gradients)
        link_steps = (
            item_gradients.reshape(resample_count, -1) @ self._link_item.T - link_gradients
        ) @ self._link_inverse.T
        adjusted_gradients = item_gradients + np.tensordot(link_steps, self._item_link, 1)
        item_steps = -np.einsum("ipr,vir->vip", self._item_inverse, adjusted_gradients)
        steps = np.concatenate([link_steps, item_steps.reshape(resample_count, -1)], axis=1)
        return steps / np.maximum(np.abs(steps).max(axis=1, keepdims=True), 1)
