"""Learning from a user's matrix what the model leaves open.

The modules, in the order in which they run:

request        what is given, and how to work
fisher_matrix  the matrix J of the score, and its spectrum
detection      how many values of J stand clear of the noise
strengths      the noise level, the signal's strengths and the rank that those outliers imply
factors        AMP or a spectral method, under a given or a learned prior
spike          the four steps above, for a channel with no free parameter
parameters     maximum likelihood for the channel's parameters, given w in each entry
signals        that w, from the fitted factors; main_effects gives a first one
alternation    the spike and the parameters in turn
leftovers      what the matrix holds besides the spike
diagnostics    where the data are outside the model; chance says how far an outlier may stray
channel_checks the part of that which looks at the score's moments; law_checks looks at the whole law of Y
faults         which results each such finding makes void
findings       the final spike, checked, with what is withheld and why
"""
