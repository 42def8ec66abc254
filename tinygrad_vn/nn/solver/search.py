"""Newton's method with a line search.

A Newton step goes to the bottom of the parabola with the loss's gradient g and Hessian H, and
expects to gain half of the decrement gᵀH⁻¹g. Where H is dear it is measured seldom, and corrected
in between by how the gradient has changed, which is the method L-BFGS.
"""

from collections import deque

import numpy as np

from ...losses import mse
from ..data import Array
from .curvature import Curvature
from .landscape import Estimate, Landscape

# The share of the loss that may be left to gain, and what will do where rounding allows no better.
_GOAL, _ENOUGH = 1e-9, 1e-6


class Search:
    """The way down from the layer's weights, a step at a time.

    Args:
        trim: Start by dropping any part of the weights that the data cannot decide.

    Attributes:
        blank: The point of a model that ignores X, which tells what is small for this loss.
        nothing: A loss so small that the fit counts as perfect.
        shift_free: Whether adding one number to all classes' sums changes no prediction.
        moves: The latest changes of θ, each with the change of the gradient.
        due: The step after which the curvature is measured again.
        done: Whether more steps are of no use, because the point is `optimal` or they fail.
    """

    def __init__(self, land: Landscape, trim: bool) -> None:
        self.land, self.steps, self.done, self.optimal = land, 0, False, False
        self.moves: deque[tuple[Array, Array]] = deque(maxlen=50)
        (rows, width), theta = land.data.X.shape, land.read()
        self.shift_free = land.layer.activation == "softmax" and land.objective.is_builtin
        if self.shift_free and land.objective.l2 and land.free[1]:
            theta[1:] -= theta[1:].mean(axis=1, keepdims=True)  # It would only add to the penalty.
        blank = np.zeros_like(theta)
        if regression := land.layer.activation == "linear":
            # Just off the mean, so that for a constant y this loss is still above its rounding.
            off = 1e5 * float(np.finfo(land.layer.b.dtype).eps)
            blank[0] = np.average(land.data.y.astype(float), weights=land.data.weights) * (1 + off)
        self.blank = land.at(blank)
        self.point = land.at(theta) if (theta != blank).any() else self.blank
        self.nothing = abs(self.blank.loss) * (1e-30 if regression else 3e-9)
        self.sampling = land.objective.is_crossentropy
        # Many planes may separate few rows. Damping leads to one with small weights, which does
        # better on new rows. It fades with the gain, so it cannot move the optimum.
        self.damping = np.zeros(width + 1)
        if land.objective.is_crossentropy and rows < 300 * width:
            self.damping = (10 * min(1, width / rows) * land.columns.ranges()) ** 2 / len(blank.T)
        self._measure(self.blank)
        self.first = self.curvature
        if trim and theta[1:].any() and land.free[1] and not self.first.full_rank:
            frozen = theta * ~land.free[:, None]
            self.point = land.at(frozen + self.first.trimmed(theta - frozen))

    def _measure(self, point: Estimate, gain: float = 0) -> None:
        """Measure the curvature, damped in proportion to `gain`, and plan when to do so again."""
        (rows, outputs), width = point.z.shape, len(point.theta)
        # A few hundred rows for each weight tell the curvature well, unless progress is slow.
        stride = max(1, rows // (200 * width)) if self.sampling and self.steps < 15 else 1
        last: Curvature | None = vars(self).get("curvature")
        self.curvature = Curvature(self.land, point, stride, gain * self.damping, last)
        if stride > 1 and not self.curvature.full_rank:  # The sample may lack a rare feature.
            self.sampling = False
            return self._measure(point, gain)
        # Rough costs, in multiplications. About as long is spent on steps as on measuring.
        step = 3e7 + rows * (50 * width + 5000 * outputs)
        shared, whole = (
            rows / stride * (n**2 + 5000 * outputs**2) + 10 * n**3 for n in (width, width * outputs)
        )
        exact = outputs == 1 or whole <= step * max(1, self.steps / 4)
        if exact and outputs > 1:
            self.curvature.couple()
        if self.curvature.damped and not self.first.full_rank:  # Damping hides the rank.
            self.curvature.basis = self.first.trimmed(self.curvature.basis)
        if exact and self.land.objective.is_crossentropy:
            self.moves.clear()
        self.due = self.steps + (whole if exact else shared) // step

    def _is_measured(self, point: Estimate) -> bool:
        everywhere = self.land.objective.loss is mse  # A parabola bends alike at every point.
        return (everywhere or self.curvature.point is point) and not self.curvature.damped

    def _direction(self) -> Array:
        """−H⁻¹g, with H corrected so that it explains each of the latest moves."""
        step, shares = -self.point.gradient, []
        for move, change in reversed(self.moves):
            shares.append(np.vdot(move, step) / np.vdot(move, change))
            step = step - shares[-1] * change
        step = self.curvature.solve(step)
        if self.moves:
            move, change = self.moves[-1]
            step *= np.vdot(move, change) / np.vdot(change, self.curvature.solve(change))
        for move, change in self.moves:
            step += (shares.pop() - np.vdot(change, step) / np.vdot(move, change)) * move
        if self.shift_free:
            step -= step.mean(axis=1, keepdims=True)  # What all classes share changes nothing.
        return step

    def _expected_gain(self, point: Estimate) -> float:
        return float(np.vdot(point.gradient, self.curvature.solve(point.gradient))) / 2

    def _is_within(self, gap: float) -> bool:
        """Whether the loss is sure to be no more than `gap` above its least."""
        land, point = self.land, self.point
        if abs(point.loss) < max(gap, self.nothing):
            return True
        if not self._is_measured(point):
            self._measure(point)
        certain = abs(point.by_z) < 10 * _GOAL * abs(self.blank.by_z).sum()
        usual = land.objective.is_builtin and self.curvature.full_rank and not certain.any()
        return self._expected_gain(point) <= gap and (usual or land.is_balanced(point, certain))

    def advance(self) -> None:
        """Take a step."""
        usable = self.land.free.all() and np.isfinite(self.blank.gradient).all()
        if not self.steps and usable and self.point.loss >= self.blank.loss:
            self.point = self.blank  # A better start: far out, a loss may not bend at all.
            if self.damping.any():
                self._measure(self.blank, self.blank.loss)
        start, goal = self.point, _GOAL * abs(self.point.loss) + self.nothing / 10
        if self.steps > self.due and not self._is_measured(start):
            self.damping *= 0.95  # Or it could hold the gain, and so itself, steady for ever.
            pace = min(1, 10 * start.gain / (abs(start.loss) or 1))
            self._measure(start, start.gain * pace)
        step = self._direction()
        if abs(start.loss) < self.nothing or np.vdot(start.gradient, -step) / 2 <= goal:
            self.done = self.optimal = self._is_within(goal)
            if self.optimal and self.curvature.stride > 1:
                return  # Only an exact last step is worth its time: it doubles the digits.
            step = self._direction()
        self.point, self.steps = line_search(self.land, start, step), self.steps + 1
        move, change = self.point.theta - start.theta, self.point.gradient - start.gradient
        stuck = self.point.gain <= goal / 100 and self._expected_gain(start) > goal
        if stuck or self.point is start:
            # Give up only once a pure Newton step has failed too.
            self.done |= self._is_measured(start) and not self.moves
            self.due, self.damping = 0, 0 * self.damping
            self.moves.clear()
        elif np.vdot(move, change) > 0:
            self.moves.append((move, change))

    def is_optimum(self, theta: Array) -> bool:
        """Whether the search has arrived, and `theta`, its point as rounded, is as good."""
        gap = _ENOUGH * abs(self.point.loss) + _GOAL * abs(self.blank.loss)
        if not self.optimal and not self._is_within(gap if self.done else gap * _GOAL / _ENOUGH):
            return False
        same = np.array_equal(theta, self.point.theta)
        return same or bool(self.land.at(theta).loss <= self.point.loss + gap)


def line_search(land: Landscape, start: Estimate, step: Array) -> Estimate:
    """A point along `step` that is lower than `start` and less steep, or else the best found."""
    slope, best = np.vdot(start.gradient, step), start
    short, length, long = 0.0, 1.0, np.inf
    for _ in range(100):
        theta = start.theta + length * step
        if not slope < 0 or np.array_equal(theta, best.theta):
            break
        point = land.at(theta)
        point = point._replace(gain=max(0, start.loss - point.loss))
        if not point.loss <= start.loss + 1e-4 * length * slope + 1e-15 * abs(start.loss):
            long = length
        elif np.vdot(point.gradient, step) < 0.9 * slope:
            short, best = length, point
        else:
            return point
        length = min(4 * short, (short + long) / 2) if short else long / 4
    return best
