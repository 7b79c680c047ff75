"""The mean and the variance of a function of Y, such as the score, at the signal of every entry of a matrix.

The theory keeps only the first term of E[S(Y) | w] = I w^k + …, and the variance at w = 0. At a finite size the rest
matters. For Y = |Z + w| with standard normal noise, S = (y² − 1)/2 has the mean w²/2 and the variance 1/2 + w².

A quadrature for each entry would be far too slow. Both moments are smooth in w, so they are interpolated.
"""

import numpy as np

from symlr.compiled.channel import CompiledChannel
from symlr.numerics.chebyshev import ChebyshevFitter
from symlr.protocols import Array, ArrayFunction

_DEGREE = 32  # of the polynomials. Signals that are no more than the nodes of one are integrated one by one.
_HALVINGS = 2  # of the range of w, where one polynomial does not serve
_TOLERANCE = 1e-6  # of an interpolant, relative to the size of its moment: the quadrature promises no more
_KNOTS = 65  # of the straight lines that bridge a kink, where no polynomial serves
_ORDINARY = 0.3  # the quantile of |w| up to which the nodes are evenly spaced; beyond it they thin out


class Moments:
    """Called with an array of w, it returns E[f(Y) | w] and Var[f(Y) | w], for a channel with no free parameters."""

    def __init__(self, channel: CompiledChannel, function: ArrayFunction) -> None:
        self._channel, self._function = channel, function

    def __call__(self, signals: Array) -> tuple[Array, Array]:
        """Return both moments at each signal."""
        distinct, places = np.unique(signals, return_inverse=True)
        places = places.reshape(signals.shape)
        if len(distinct) <= _DEGREE + 1:
            mean, variance = self._channel.moments(self._function, distinct)
        else:
            mean, variance = self._interpolated(distinct.astype(float))
        return mean[places], np.maximum(variance[places], 0)

    def _interpolated(self, signals: Array) -> Array:
        """Return the two moments as rows, at many rising signals."""
        self._channel.require_defined(signals[[0, -1]])  # no node lies on these two
        # In the coordinate s the nodes crowd where most signals are, and still reach the rare large ones.
        scale = np.quantile(np.abs(signals), _ORDINARY)
        s = np.arcsinh(signals / scale)

        def integrated(nodes: Array) -> Array:
            at = np.clip(scale * np.sinh(nodes), signals[0], signals[-1])  # rounding must not leave the domain
            return np.array(self._channel.moments(self._function, at))

        sizes = np.zeros(2)  # the greatest of each moment so far; the first polynomial spans all the signals

        def allowed_error(values: Array) -> Array:
            np.maximum(sizes, np.abs(values).max(axis=-1), out=sizes)
            return _TOLERANCE * sizes

        fitter = ChebyshevFitter(integrated, _DEGREE, allowed_error, shape=(2,))
        moments = fitter.cover(s[0], s[-1], _HALVINGS)(s)
        is_missing = np.isnan(moments[0])
        if is_missing.any():
            knots = np.linspace(s[is_missing][0], s[is_missing][-1], _KNOTS)
            moments[:, is_missing] = [np.interp(s[is_missing], knots, row) for row in integrated(knots)]
        return moments
