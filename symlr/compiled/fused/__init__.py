"""Formulas as compiled loops over float32 arrays. It needs numba, from the extra ``fast``.

numpy makes one pass over memory for each operation of a formula. A *fused* loop does them all on one entry before it
goes to the next. Its source is written by the same lowering as exported code (`kernel`).

A loop gives nan wherever it is not known to be right. Those entries go to the *array path*, which is the numpy function
that the loop stands for. And no loop is used before it has agreed with the array path on a trial.

`sampler` fuses the draws of a channel, `statistic` its score, and `one_pass` the two together. `family` serves
`FisherPCA`.
"""
