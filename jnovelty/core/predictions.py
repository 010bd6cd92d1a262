"""What a detector says of some rows, before any calibration."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float, Int

Outputs: TypeAlias = Float[np.ndarray, "rows classes"]  # higher for a likelier class


class Prediction(NamedTuple):
    """Each row's novelty and best known class and, if they were asked for, each class's output."""

    novelty: Float[Any, " rows"]  # higher is more novel
    nearest: Int[Any, " rows"]
    outputs: Outputs | None = None
