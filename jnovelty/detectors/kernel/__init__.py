"""`kernel`, the default method: one-vs-rest kernel ridge regression.

`gaussian` is the detector, and `ngram` its form for the `authorship` preset. `lexical` is the part
that reads a text's terms, and `mixing` chooses their shares. `merging` weighs the rows, `points`
compares them, and `ridge` solves the regression. `extension` solves it again for a few more rows,
and `correction` does so in a large model, from the fit that `core_fit` keeps. `scales` evens out
the classes' outputs. `posterior` follows the outputs as labels arrive.
"""

from jnovelty.detectors.kernel.gaussian import LACK, Kernel

__all__ = ["LACK", "Kernel"]
