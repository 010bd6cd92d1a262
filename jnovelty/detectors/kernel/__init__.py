"""`kernel`, the default method: one-vs-rest kernel ridge regression.

`gaussian` is the detector, and `ngram` its form for n-grams. `ridge` solves the regression, and
`extension` solves it again for a few more rows. `posterior` follows its outputs as labels arrive.
"""

from jnovelty.detectors.kernel.gaussian import LACK, Kernel

__all__ = ["LACK", "Kernel"]
