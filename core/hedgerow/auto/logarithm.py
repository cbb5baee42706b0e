"""The scale on which a member with `log_target` fits a skewed target."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hedgerow.arrays import Floats
from hedgerow.auto.losses import MemberLoss
from hedgerow.auto.table import FoldedTable
from hedgerow.storage.tags import stored_record


@stored_record("AutoLogarithm")
@dataclass(frozen=True)
class Logarithm:
    """A skewed positive target as (log(y - origin) - centre) / unit, where y is in the table's units."""

    origin: float
    centre: float
    unit: float
    greatest: float  # beyond which a score is not followed, since the exponential would magnify its error

    @classmethod
    def of(cls, table: FoldedTable) -> Self | None:
        """None unless the logarithm is much less skewed than the target."""
        y, zero = table.data.y, -table.centre / table.unit
        if type(table.loss) is not MemberLoss or not np.ptp(y) or y.min() < zero - 1e-9:
            return None
        origin = zero if y.min() > zero + 1e-9 else zero - float(np.median(y[y > y.min()] - zero)) / 2
        logs = np.log(y - origin)
        logarithm = cls(origin, float(logs.mean()), float(logs.std()), float((logs.max() - logs.mean()) / logs.std()))
        skew, log_skew = np.mean(y**3), np.mean(logarithm.apply(y) ** 3)
        return logarithm if skew > 0.6 and abs(log_skew) < 0.8 * skew else None

    def apply(self, y: Floats) -> Floats:
        logs: Floats = (np.log(y - self.origin) - self.centre) / self.unit
        return logs

    @property
    def ceiling(self) -> float:
        """The highest score that counts, a little above the greatest of training."""
        return self.greatest + 0.25

    def invert(self, scores: Floats) -> Floats:
        y: Floats = np.exp(np.minimum(scores, self.ceiling) * self.unit + self.centre) + self.origin
        return y
