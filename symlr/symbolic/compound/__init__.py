"""Channels with several noises: find p(y|w) by integrating the noises out, and from it the strata.

Read the modules in this order. The example is Y = B·|Z + w + U|, with B ~ bernoulli(1/2), Z normal and U Laplace.

1. `combining.py` replaces noises by one where its law has a name. Had U been normal, Z + U would be one normal noise.
   A channel that is left with a single noise goes to `channel/`, and needs nothing more from here.
2. `mixture.py` splits the channel into the components of a mixture: Y = 0 and Y = |Z + w + U|, each of weight 1/2.
3. `pilot.py` draws a small sample of each component, to tell quadrature where the mass lies.
4. `joint.py` writes a component as a formula with a joint density, and ranks the orders of integration. Here
   Z goes innermost, since its density has no kink.
5. `elimination.py` integrates the noises out, the innermost first. Given U = u, Y has the density
   φ(y - w - u) + φ(-y - w - u) on y > 0. That is then integrated over u < 0 and over u > 0. It has two tools:
   `regions.py` finds the ranges of u on which the inner result has one form, and `marginal.py` takes each integral,
   in closed form if it can.
6. `superposition.py` adds up the parts that overlap: here an atom at 0, and one density on y > 0.
7. `conditional_law.py` runs steps 5 and 6 for w near zero, and then for every w.
8. `model.py` is the way in. It runs steps 2 to 7, and expands p(y|w) about w = 0 into strata. Where a density is
   infinite at an end of its range, `singular_ends.py` gives the stratum a better coordinate than y.

>>> from symlr.language.channel import read_channel
>>> from symlr.symbolic.compound.combining import combined
>>> from symlr.symbolic.compound.model import compound_model
>>> from symlr.symbolic.probe import Probe
>>> model = compound_model(combined(read_channel("bernoulli(1/2)*abs(z + w + laplace(0, 1))")), Probe())
>>> [(stratum.lo, stratum.hi, stratum.g(1)) for stratum in model.strata]  # g_1 vanishes, so the index is higher
[(0, 0, 0), (0, oo, 0)]
"""
