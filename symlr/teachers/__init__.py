"""A teacher's labels in numbers: their law, what they say of the field, and rules for averages over both.

| module | has |
|---|---|
| `protocols` | `LabelLaw`, the law of the label y given the index u |
| `noiseless` | the posterior of u, given a label that is a function of it |
| `evidence` | the posterior of u, given a label that has a likelihood |
| `mixed` | the posterior of u, given a label that may be of either kind |
| `gaussian` | the posteriors that have a closed form |
| `rules`, `grading` | quadrature rules over y, and over u and y together, and their adaptive panels |
| `symmetry`, `units` | whether a teacher is even, and the origin and the scale of its labels |
"""
