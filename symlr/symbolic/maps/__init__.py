"""The geometry of a map y = h(z) of one real variable: where it is monotone or constant, and its inverses.

The density of Y = h(Z) is a sum over the preimages of y,

    p(y) = Σ p(z_j) / |h'(z_j)|,    h(z_j) = y,

and each interval on which h is constant gives Y an atom. This package finds those preimages and intervals, exactly and
with the parameters left as symbols. It knows nothing of probability: `symbolic.channel` and `symbolic.compound` put the
noise through what it finds.

Two functions are the way in. For h(z) = abs(z), `partition.partition` returns the monotone pieces -z on (-oo, 0) and z
on (0, oo). From those, `cells.cells` returns the one cell 0 < y < oo, with the preimages y and -y.

Read `symbolic.probe` first, since every sign and order here is decided at a probe. Then:

1. `smooth`: a `Piece`, and how a formula is cut into smooth and then into monotone pieces.
2. `partition`: the whole line, sorted into monotone pieces, constant pieces and lattices.
3. `cells`: the monotone pieces, laid over the axis of y. `transitions` writes one preimage in terms of another.
4. Maps with infinitely many pieces. `periodic` finds a period, as of sin(z), and `translates` says where its pieces
   recur. `floors` turns a function of floor(z) into a `lattice`.

The rest are tools, each of which can be read alone: `zeros` (with the numerical `search`), `inverse` (with `layers`),
`limits` and `linear`.
"""
