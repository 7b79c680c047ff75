"""Exact mathematics of supervised learning: the teacher that gives the labels, and the learner's activation and loss.

| module | answers |
|---|---|
| `label_law` | what is the law of the label y, given the teacher's field w? |
| `field_noise`, `outcomes`, `label_density`, `units` | the steps of that answer |
| `label_signs` | for which labels must a loss be convex? |
| `smoothing` | what is a teacher's generative exponent, and its best spectral method? |
| `activation` | what are the moments κ0, κ1 and κ* of an activation? |
| `loss`, `coupled`, `proximal` | is a loss convex, where are its kinks, and what is its proximal map? |
| `pieces` | what are the smooth pieces of a function on the whole line? |
"""
