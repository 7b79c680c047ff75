"""Independent tests of a derived score. None of them differentiates anything."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from symlr.errors import IrregularChannelError
from symlr.language.symbols import w, y
from symlr.precise.context import DIGITS, NoConvergenceError, Real, mp
from symlr.precise.evaluate import PreciseFunction
from symlr.precise.quadrature import end_exponents
from symlr.symbolic.algebra.implicit import is_closed, replace_free
from symlr.symbolic.channel.build import ChannelModel
from symlr.symbolic.channel.density import DIVERGENT, end_scale
from symlr.symbolic.channel.law import Cases, Law
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.channel.taylor import TINY
from symlr.symbolic.probe import Probe

HELLINGER_TOLERANCE = 1e-5
_DEPTHS = (9, 18, 36, 72)  # decades by which the signal is weakened, in turn, until it is weak enough
_AT_THE_EDGE = 1e-6  # of the spread of y: nearer to an edge, a rounded y no longer tells its preimage or its step
_CLOSING = 0.9  # a swept interval shrinks by more than this when w is squared, even if it is as wide as 1/log(w)
_BOUNDED = 1 - 1e-4  # within δ of an end, a bounded function has an integral like δ**1, or smaller
_MAX_RESCALING = 620  # decades: a typed constant has at most 300 digits, above the line and below it
_MAX_HEADROOM = 240  # digits added for a tiny score. Past this, a tiny information comes from rare outputs instead.


class Check(NamedTuple):
    """The outcome of one check, and how far its two routes differ."""

    passed: bool
    residual: float

    @classmethod
    def within(cls, residual: Real, tolerance: float) -> "Check":
        """Compare a residual with its tolerance."""
        return cls(bool(abs(residual) <= tolerance), float(abs(residual)))


class InfiniteInformationError(IrregularChannelError):
    """The score is not square-integrable."""


def divergences(stratum: Stratum, expressions: Sequence[sp.Expr], probe: Probe) -> list[sp.Expr | None]:
    """Return, for each expression, a value of the coordinate at which its expectation diverges, or None."""
    found: list[sp.Expr | None] = [None] * len(expressions)
    if probe.value(stratum.start) == probe.value(stratum.end):  # an atom, or a stratum that these parameters empty
        return found
    weight = stratum.weight.as_independent(stratum.coordinate, as_Add=False)[1]  # the normaliser may be costly
    integrands = [weight * stratum.along(e) for e in expressions]
    exponents = _exponents_of(integrands, stratum, probe)
    for end, inward in stratum.open_ends:
        for i, exponent in enumerate(exponents(end, inward)):
            if exponent >= DIVERGENT:
                continue
            # A power of a logarithm lowers the measured exponent, but cannot make an integrable power diverge.
            bound = _with_constant_logarithms(integrands[i], stratum.coordinate)
            if bound is None or _exponents_of([bound], stratum, probe)(end, inward)[0] < DIVERGENT:
                found[i] = end
    return found


def _exponents_of(
    integrands: Sequence[sp.Expr], stratum: Stratum, probe: Probe
) -> Callable[[sp.Expr, int], list[Real]]:
    """Return a function that measures the power laws of the integrands at an end, given the direction inwards."""
    f = probe.function(integrands, stratum.coordinate)
    length = probe.value(stratum.end) - probe.value(stratum.start)

    def exponents(end: sp.Expr, inward: int) -> list[Real]:
        value = probe.value(end)
        scale = end_scale(value, length, stratum.peaks)
        if stratum.discrete:  # at whole numbers, a step or more apart
            return end_exponents(lambda t: f(mp.nint(t)), value, inward, max(scale, 1))
        return end_exponents(f, value, inward, scale)

    return exponents


def _with_constant_logarithms(f: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """Return f with a constant for each logarithm of an algebraic function, if f is a polynomial in those.

    Such a logarithm grows more slowly than any power. So f is integrable at an end if the result has an integrable
    power law there. The constants are unrelated, so that no terms cancel.

    >>> _with_constant_logarithms(sp.log(1 - y) ** 2 / sp.sqrt(1 - y), y)
    pi**2/sqrt(1 - y)
    """
    logs = [log for log in sp.ordered(f.atoms(sp.log)) if log.has(x) and _is_algebraic(log.args[0], x)]
    names = {log: sp.Dummy() for log in logs}
    if not logs or not is_closed(f) or not f.xreplace(names).is_polynomial(*names.values()):
        return None
    return f.xreplace({log: sp.pi ** sp.Rational(1, i + 1) for i, log in enumerate(logs)})


def _is_algebraic(e: sp.Expr, x: sp.Symbol) -> bool:
    """Whether e is made from x by sums, products and constant powers."""
    parts = [*e.atoms(sp.Function), *(power.exp for power in e.atoms(sp.Pow))]
    return not any(part.has(x) for part in parts)


def _part_for(cases: Cases, stratum: Stratum) -> sp.Expr:
    """Return p(y|w) as it applies to this stratum: an atom has no density, and a cell no mass."""
    own = Cases((), cases.atoms, cases.lattices) if stratum.discrete else Cases(cases.pieces)
    return own.piecewise() if own.formulas else sp.S.Zero


class _Rough(NamedTuple):
    """A new atom, or the interval that a break has swept, with the squared Hellinger distance that arises there."""

    place: Real
    width: Real
    size: Real


class Hellinger:
    """Compares p(y|w) at small w with p(y|0), as the definition of the index does.

    The index is k, with score S, exactly when √p(y|w) = √p(y|0) (1 + S w^k / 2) + o(w^k) in L², on both sides.
    """

    def __init__(self, model: ChannelModel) -> None:
        self._model, self._probe = model, model.probe
        self._functions: dict[sp.Expr, PreciseFunction] = {}
        # Only ratios of densities need many digits, and an integral that normalises both would cost most of the time.
        factors = sp.Mul.make_args(model.noise.normaliser) if model.noise else ()
        self._rounded = {e: sp.Float(self._probe.value(e)._mpf_, DIGITS) for e in factors if e.has(sp.Integral)}

    def _density(self, expression: sp.Expr) -> PreciseFunction:
        if expression not in self._functions:
            self._functions[expression] = self._probe.function([replace_free(expression, self._rounded)], y, w)
        return self._functions[expression]

    def density_on(self, stratum: Stratum, signal: sp.Expr) -> PreciseFunction:
        """Return p(y|w) as it applies to a stratum, for w between zero and the signal."""
        return self._density(_part_for(self._model.law_at(signal).cases, stratum))

    @cached_property
    def _outputs(self) -> dict[Stratum, list[Real]]:
        """A few rising values of y across each stratum, with digits enough for a large offset."""
        found = {}
        for stratum in self._model.strata:
            nodes, f = stratum.nodes(self._probe, step=0.9), self._probe.function([stratum.output], stratum.coordinate)
            with mp.workdps(4 * DIGITS):
                found[stratum] = sorted(filter(mp.isfinite, (f(node)[0] for node, _ in nodes))) or [mp.zero]
        return found

    def _spread(self, stratum: Stratum) -> Real:
        """Return the scale of y on a stratum. Every distance in y is judged by it, so that units do not matter."""
        return self._outputs[stratum][-1] - self._outputs[stratum][0]

    def is_at_an_edge(self, stratum: Stratum, output: Real) -> bool:
        """Whether a value of y is too near an end of its stratum to be checked."""
        edges = map(self._probe.value, [stratum.limit] if stratum.discrete else [stratum.lo, stratum.hi])
        return any(abs(output - edge) <= _AT_THE_EDGE * min(abs(edge), self._spread(stratum)) for edge in edges)

    def weak_signals(self, order: int, index: int, information: Real) -> Iterator[tuple[sp.Rational, int]]:
        """Yield ever weaker signals, each with the digits at which its effect of some order on p(y|w) is seen."""
        decades = int(mp.log10(information) / 2)  # of a typical score
        weaker = max(decades, 0) // index
        offsets = [abs(ys[0]) / self._spread(s) for s, ys in self._outputs.items() if ys[0] and self._spread(s)]
        headroom = min(max(-decades, 0), _MAX_HEADROOM) + int(mp.log10(max([1, *offsets])))
        for depth in _DEPTHS:
            yield sp.Rational(1, 10 ** (depth + weaker)), order * depth + 12 + headroom

    def bulk(self, index: int, scores: Sequence[sp.Expr], information: Real) -> tuple[Check, Check]:
        """Check the scores (in y, one per stratum) and p(y|0) on nodes spread over the bulk."""
        for signal, digits in self.weak_signals(index, index, information):
            with mp.workdps(digits):
                residual, mismatch = self._remainder(index, scores, signal)
            if residual <= HELLINGER_TOLERANCE:
                break
        return Check.within(residual, HELLINGER_TOLERANCE), Check.within(mismatch, 1e-10)

    def _remainder(self, index: int, scores: Sequence[sp.Expr], signal: sp.Expr) -> tuple[Real, Real]:
        probe = self._probe
        remainders, information, mismatch = [mp.zero, mp.zero], mp.zero, mp.zero
        for stratum, score in zip(self._model.strata, scores, strict=True):
            slope = sp.S.One if stratum.discrete else stratum.output.diff(stratum.coordinate)
            place = probe.function([stratum.output, stratum.weight, slope], stratum.coordinate)
            score_at = probe.function([score], y)
            null, *moved = (self.density_on(stratum, s) for s in (sp.S.Zero, signal, -signal))
            nodes = [(*place(node), length) for node, length in _few(stratum.nodes(probe))]
            heaviest = max(weight * length for _, weight, _, length in nodes)
            if stratum.discrete:  # rare steps can carry all the information
                shares = [(weight * score_at(value)[0] ** 2, weight * length) for value, weight, _, length in nodes]
                heaviest = min(heaviest, max(shares)[1])
            for value, weight, jacobian, length in nodes:
                if not weight * length > 1e-8 * heaviest or self.is_at_an_edge(stratum, value):
                    continue
                s, rest = score_at(value)[0], null(value, mp.zero)[0]
                information += weight * length * s**2
                mismatch = max(mismatch, _nan_is_worst(abs(rest * abs(jacobian) / weight - 1)))
                for i, side in enumerate((1, -1)):
                    step = side * probe.value(signal)
                    ratio = moved[i](value, step)[0] / rest if rest else mp.nan
                    quotient = 2 * (mp.sqrt(ratio) - 1) / step**index if ratio >= 0 else mp.inf
                    remainders[i] += weight * length * _nan_is_worst((quotient - s) ** 2)
        return (mp.sqrt(max(remainders) / information) if information else mp.inf), mismatch

    def rough_point(self, index: int) -> tuple[Real, Real, str] | None:
        """Return the place, the exponent and the kind of a moving singularity that is not o(w^(2k)), if any.

        Exponents are measured, not sizes, so the jump of a normal law cut off at ±40 counts as much as any.
        """
        for unit in (self._unit_signal, -self._unit_signal):
            depth, before = 20, self._layers(unit / 10**20, index)
            settled: dict[tuple[str, int], Real] = {}
            while before and depth < 160:
                after = self._layers(unit / 10 ** (2 * depth), index)
                doubtful = {}
                for key, layer in after.items():
                    # A gap that does not close with w lies between two different breaks, and is part of the bulk.
                    if key not in before or layer.width > _CLOSING * before[key].width:
                        continue
                    exponent = mp.log10(before[key].size / layer.size) / depth
                    if exponent < 2 * index + 1e-3:
                        if abs(exponent - settled.get(key, mp.inf)) < 0.02:
                            return layer.place, exponent, key[0]
                        doubtful[key], settled[key] = layer, exponent
                depth, before = 2 * depth, doubtful
        return None

    @cached_property
    def _unit_signal(self) -> sp.Rational:
        """A signal that moves no break by far more than the spread of y: 1, unless w is scaled as in z + 1e50*w."""
        moving = [point for point in self._model.law_at(TINY).breaks if point.has(w)]
        spread = max((self._spread(s) for s in self._model.strata if not s.discrete), default=0)
        if not moving or not spread:
            return sp.S.One
        travel = self._probe.function([point - replace_free(point, {w: w * TINY}) for point in moving], w)
        for decades in range(0, _MAX_RESCALING, 10):
            if not any(abs(distance) > 1e-10 * spread for distance in travel(mp.mpf(10) ** -(decades + 20))):
                return sp.Rational(1, 10**decades)
        return sp.S.One  # it moves as slowly as 1/log(w), or jumps

    def _layers(self, signal: sp.Rational, index: int) -> dict[tuple[str, int], _Rough]:
        """Return the squared Hellinger distance that arises at each new atom and beside each break that moved."""
        null, moved = self._model.law_at(sp.S.Zero), self._model.law_at(signal)
        if not moved.cases.atoms and not any(point.has(w) for point in moved.breaks):
            return {}
        layers = {}
        with mp.workdps(min(index + 1, 4) * len(str(signal.q)) + 20):
            there, step = self._probe.extended({w: signal}), self._probe.value(signal)
            known = [self._probe.value(s.lo) for s in self._model.strata if s.is_atom]
            for i, (value, mass) in enumerate(moved.cases.atoms):
                if all(abs(there.value(value) - other) > mp.eps * 16 * abs(other) for other in known):
                    place = there.value(value)
                    layers["atom", i] = _Rough(place, mp.zero, self._density(mass)(place, step)[0])
            for i, (lo, hi, place) in enumerate(self._swept(null, moved, there)):
                before, after = (self._density(Cases(law.cases.pieces).piecewise()) for law in (null, moved))
                size = mp.zero
                for fraction in (0.1, 0.37, 0.8):  # only how the size scales with w matters, so three points do
                    point = lo + (hi - lo) * fraction
                    a, b = (mp.sqrt(abs(p)) for p in (before(point, mp.zero)[0], after(point, step)[0]))
                    size += (hi - lo) * (a - b) ** 2 if abs(a - b) > 2**30 * mp.eps * (a + b) else 0
                layers["edge", i] = _Rough(place, hi - lo, size)
        return {key: layer for key, layer in layers.items() if layer.size > 0}

    def _swept(self, null: Law, moved: Law, there: Probe) -> Iterator[tuple[Real, Real, Real]]:
        """Yield the short intervals between a break at w = 0 and its moved images, with the place of the break."""
        at_rest = self._probe.extended({w: sp.S.Zero})
        edges = [end for s in self._model.strata if not s.discrete for end in (s.lo, s.hi)]
        rests = {at_rest.value(point) for point in (*null.breaks, *edges)}
        points = {there.value(point) for point in moved.breaks} | rests
        scale = max([1, *map(self._spread, self._model.strata)])
        if moved.cases.pieces and null.cases.pieces:
            for lo, hi in pairwise(sorted(point for point in points if mp.isfinite(point))):
                is_short = 2**30 * mp.eps**2 * abs(lo) < hi - lo < 1e-3 * (scale + abs(lo))
                if is_short and not (lo in rests and hi in rests):
                    yield lo, hi, lo if lo in rests else hi

    def reachable_pole(self, stratum: Stratum, score: sp.Expr) -> sp.Expr | None:
        """Return an end of the cell at which the variance of the score is infinite under a small signal."""
        if self._model.noise and not self._model.noise.breaks and self._model.law:
            return None
        signal, probe = sp.Rational(1, 1000), self._probe
        length = min(self._spread(stratum), probe.value(stratum.hi) - probe.value(stratum.lo))
        for end, inward in ((stratum.lo, 1), (stratum.hi, -1)):
            if end.is_infinite or self._is_bounded(score, probe.value(end), inward, length * 1e-3):
                continue
            for step in (signal, -signal):
                density = _part_for(self._model.law_at(step).cases, stratum)
                f = probe.extended({w: step}).function([score**2 * density], y)
                if end_exponents(f, probe.value(end), inward, length * 1e-3)[0] < DIVERGENT:
                    return end
        return None

    def _is_bounded(self, score: sp.Expr, end: Real, inward: int, scale: Real) -> bool:
        """Whether the score plainly stays bounded towards a finite end, so that it has a variance under any law."""
        try:
            (exponent,) = end_exponents(self._probe.function([score**2], y), end, inward, scale)
        except NoConvergenceError:
            return False
        return bool(exponent > _BOUNDED)

    def ignores_signal(self) -> bool:
        """Whether p(y|w) is the same, to forty digits, at a moderate signal as at none."""
        with mp.workdps(50):
            for signal in (sp.Rational(3, 11), sp.Rational(-5, 13)):
                for stratum in self._model.strata:
                    null, moved = (self.density_on(stratum, s) for s in (sp.S.Zero, signal))
                    for node, _ in stratum.nodes(self._probe):
                        value = self._probe.at(stratum.output, stratum.coordinate, node)
                        rest = null(value, mp.zero)[0]
                        if not abs(moved(value, self._probe.value(signal))[0] - rest) <= 1e-40 * rest:
                            return False
        return True


def _few(nodes: list[tuple[Real, Real]]) -> list[tuple[Real, Real]]:
    return nodes[:: 1 + len(nodes) // 24]


def _nan_is_worst(value: Real) -> Real:
    return mp.inf if mp.isnan(value) else value
