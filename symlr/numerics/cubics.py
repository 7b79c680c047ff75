"""A fast table of a costly function on the whole line, built only where it is read.

The function is approximated by Chebyshev polynomials. Reading one takes a search for its piece and some sixty
operations, which is slow for the millions of entries of a matrix. So the polynomials are in turn replaced by evenly
spaced cubics, which take no search and six operations. Where a cubic is not accurate enough, the polynomial is read.

The argument s is meant to be a coordinate that stretches the ends of an interval to infinity, such as s = log y for
y > 0. Roots and logarithms of the distance to an end are smooth in it. Here is √y, at y = 4 and at y = 1e-20:

>>> fitter = ChebyshevFitter(lambda s: np.exp(s / 2), 20, lambda values: 5e-11 * values.min(axis=-1))
>>> table = CubicTable(fitter)
>>> bool(np.allclose(table(np.log([4, 1e-20])), [2, 1e-10], rtol=1e-10, atol=0))
True
"""

import numpy as np

from symlr.numerics.chebyshev import ChebyshevFitter
from symlr.protocols import Array

_BLOCK_WIDTH = 2.0  # in s, of the part of the table that is built at once
_BLOCKS = 800  # so |s| < 800, which holds the logarithm of every float64
_CUBICS = 512  # in a block; a power of two
_FIT_AT = np.array([0.038, 0.309, 0.691, 0.962])  # Chebyshev's four points, as shares of a cubic's interval
_CHECK_AT = 0.5  # where the error of the cubic through those points has a peak

_BULK = 8  # most data have |s| below this
_BULK_HALVINGS, _TAIL_HALVINGS = 5, 2  # of a block as it is built; further ones are made only where points crowd
_MOST_HALVINGS = 30  # around such points, as next to a singularity
_MOST_DOUBLINGS = 3  # of a block's width, for a polynomial that serves several blocks
_WORTH_A_FIT = 3  # points for each degree: fewer are cheaper to compute one by one than to try a new polynomial


class CubicTable:
    """The function of a `fitter`, which must have one row, to the error that the fitter allows.

    `levels_off` says for s → −∞ and for s → +∞ whether the function is likely to tend to a constant, as it mostly does
    where s stretches a finite end. Wide polynomials are tried first there, which saves values of the function.
    """

    def __init__(self, fitter: ChebyshevFitter, levels_off: tuple[bool, bool] = (False, False)) -> None:
        self.fitter, self._levels_off = fitter, levels_off
        # The first row of each block among the cubics (-1 until it is built), and a row of coefficients for each cubic.
        # The pair is replaced as one, so that threads need no lock: at worst they build a block twice.
        self._built: tuple[Array, Array] = np.full(_BLOCKS, -1), np.empty((0, 4))

    def __call__(self, s: Array) -> Array:
        """Return the values at a flat float64 array. They are nan where the caller must compute the function itself."""
        with np.errstate(all="ignore"):
            scaled = s * (_CUBICS / _BLOCK_WIDTH)
            whole = np.floor(scaled)
            t = scaled - whole
            number = whole.astype(np.intp) + _CUBICS * _BLOCKS // 2  # of the cubic, counted from the far left
            block = number // _CUBICS
            first_rows, cubics = self._built
            first_row = first_rows[block]
            if first_row.min() < 0:
                first_rows, cubics = self._build(np.unique(block))
                first_row = first_rows[block]
            c = cubics.take(first_row + (number & (_CUBICS - 1)), axis=0)
            values = ((c[:, 3] * t + c[:, 2]) * t + c[:, 1]) * t + c[:, 0]

        missed = np.flatnonzero(np.isnan(values))
        for each in np.unique(block[missed]):
            chosen = missed[block[missed] == each]
            lo = _lower_end(each)
            fewest = _WORTH_A_FIT * self.fitter.degree
            polynomials = self.fitter.cover(lo, lo + _BLOCK_WIDTH, _MOST_HALVINGS, s[chosen], fewest)
            values[chosen] = polynomials(s[chosen])
        return values

    def _build(self, blocks: Array) -> tuple[Array, Array]:
        """Add those of the blocks that the table lacks, and return it."""
        first_rows, cubics = self._built
        first_rows, parts = first_rows.copy(), [cubics]
        for block in blocks[first_rows[blocks] < 0]:
            first_rows[block] = sum(map(len, parts))
            parts.append(self._cubics(_lower_end(block)))
        built = first_rows, np.concatenate(parts)
        self._built = built
        return built

    def _cubics(self, lo: float) -> Array:
        """Return the cubics of the block that starts at `lo`. One that misses the polynomial it replaces is nan."""
        shares = np.append(_FIT_AT, _CHECK_AT)
        points = (lo + (np.arange(_CUBICS)[:, None] + shares) * (_BLOCK_WIDTH / _CUBICS)).ravel()
        start, stop, halvings = self._first_piece(lo)
        values = self.fitter.cover(start, stop, halvings, points)(points).reshape(_CUBICS, len(shares))
        powers = np.vander(shares, 4, increasing=True)
        cubics = values[:, :4] @ np.linalg.inv(powers[:4]).T
        errors = np.abs(cubics @ powers[4] - values[:, 4])
        cubics[~(errors <= self.fitter.allowed_error(values))] = np.nan
        return cubics

    def _first_piece(self, lo: float) -> tuple[float, float, int]:
        """Return the ends of the widest piece to try for the block at `lo`, and how often it may be halved."""
        doublings = 0
        if self._levels_off[lo >= 0]:  # a piece may then be as wide as it is far from zero
            distance = abs(lo + _BLOCK_WIDTH / 2) / _BLOCK_WIDTH
            doublings = int(np.clip(np.log2(distance), 0, _MOST_DOUBLINGS))
        width = _BLOCK_WIDTH * 2**doublings
        start = lo // width * width
        halvings = _BULK_HALVINGS if abs(lo) < _BULK else _TAIL_HALVINGS
        return start, start + width, doublings + halvings


def _lower_end(block: int) -> float:
    return float((block - _BLOCKS // 2) * _BLOCK_WIDTH)
