"""How errors grow after the last training row: with the level that is predicted, and with the horizon.

Later rows lie beyond the held-out ones in both, where the trees of `Difficulty` would stay flat. So each is a formula
of one parameter, and the trees learn what the formulas leave.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hedgerow.arrays import Floats, Integers, Matrix, dense_rows
from hedgerow.data.dataset import Dataset
from hedgerow.ensembles.conformal.periods import means_by, periods_of
from hedgerow.errors import require
from hedgerow.storage.tags import stored_record

_N_LEVELS = 12  # periods of the history, each with a mean and a spread
_LEAST_LEVEL = 0.1  # of the mean prediction: a prediction of zero is not certain
_DRIFT_SHARES = (np.arange(95) + 0.5) / 100
_TINY = 1e-9


@stored_record("LevelGrowth")
@dataclass(frozen=True)
class LevelGrowth:
    """Errors in proportion to a power of the prediction: 0 if they are additive, and 1 if they are a share of it."""

    unit: float  # the mean held-out prediction
    power: float

    def __post_init__(self) -> None:
        require(0 < self.unit < np.inf and 0 <= self.power <= 1, "how its intervals grow with the level")

    @classmethod
    def of(cls, training: Dataset, predictions: Floats) -> Self | None:
        """The power is that by which the target's spread has followed its mean from period to period (Taylor, 1961).

        That takes in every level of the history, where the held-out rows have only the latest. A standard normal prior
        keeps it near 0 if the mean has hardly moved. A target of both signs has no level.
        """
        training = replace(training, X=training.y).take(np.flatnonzero(training.row_weights))  # with no copy of X
        if training.y.min() < 0 < training.y.max() or not (unit := float(np.abs(predictions).mean())):
            return None
        periods = np.unique(training.blocks(_N_LEVELS, 0), return_inverse=True)[1]
        weights = training.row_weights / training.row_weights.max()
        means = means_by(periods, training.y, weights)
        spreads = means_by(periods, np.abs(training.y - means[periods]), weights)
        varies = spreads > _TINY * np.abs(means)
        if np.count_nonzero(varies) < 3:
            return None
        (of_means, joint), (_, of_spreads) = np.cov(np.log(np.abs([means[varies], spreads[varies]])), bias=True)
        if not joint > 0:
            return None
        noise = max(of_spreads - joint**2 / of_means, 0.0) / np.count_nonzero(varies)
        return cls(unit, min(float(joint / (of_means + noise)), 1.0))

    def factors(self, predictions: Floats) -> Floats:
        factors: Floats = np.maximum(np.abs(predictions) / self.unit, _LEAST_LEVEL) ** self.power
        return factors


@stored_record("HorizonGrowth")
@dataclass(frozen=True)
class HorizonGrowth:
    """Errors whose variance rises in a line with the time since the last fitted row, as that of a random walk does."""

    feature: int  # that tells the time
    latest: float  # its value in the last training row
    unit: float  # the mean horizon of the held-out rows
    drift_share: float  # of the variance at that horizon

    def __post_init__(self) -> None:
        is_valid = type(self.feature) is int and np.isfinite(self.latest) and 0 < self.unit < np.inf
        require(is_valid and 0 <= self.drift_share < 1, "how its intervals grow with the horizon")

    @classmethod
    def of(cls, rows: Dataset, feature: int, folds: Integers, errors: Floats) -> tuple[Self | None, Floats]:
        """The growth, and each row's factor at its own fold's horizon. None if the rows have a single time.

        The share is the mean of its posterior. The prior is a beta distribution about the part of the squared error
        that is the folds' own means, with each fold as one observation. The evidence is how the errors' size follows
        the horizon.
        """
        times, weights = dense_rows(rows.X[:, [feature]])[:, 0], rows.row_weights / rows.row_weights.max()
        if not (np.isfinite(times).all() and np.ptp(times) and errors.any()):
            return None, np.ones(len(rows))
        starts = np.full(folds.max() + 1, np.inf)
        np.minimum.at(starts, folds, times)
        horizons = times - starts[folds] + np.median(np.diff(np.unique(times)))  # the first row is one step ahead
        unit, errors = float(np.average(horizons, weights=weights)), errors / np.abs(errors).max()
        in_common = weights @ means_by(folds, errors, weights)[folds] ** 2 / (weights @ errors**2)
        logs = len(starts) * (in_common * np.log(_DRIFT_SHARES) + (1 - in_common) * np.log(1 - _DRIFT_SHARES))
        logs += _log_likelihoods(errors, horizons / unit, periods_of(rows, folds), weights)
        share = float(np.average(_DRIFT_SHARES, weights=np.exp(logs - logs.max())))
        return cls(feature, float(times.max()), unit, share), _deviations(share, horizons / unit)

    def factors(self, matrix: Matrix) -> Floats:
        """A row without a time counts as a typical held-out one, and one from the past as the first that is to come."""
        horizons = (dense_rows(matrix[:, [self.feature]])[:, 0] - self.latest) / self.unit
        return _deviations(self.drift_share, np.nan_to_num(horizons, nan=1.0).clip(0))


def _log_likelihoods(errors: Floats, horizons: Floats, periods: Integers, weights: Floats) -> Floats:
    """Of the drift shares, if each period's mean error size is log-normal about the formula with unknown spread."""
    sizes = means_by(periods, np.abs(errors), weights)
    factors = _deviations(_DRIFT_SHARES[:, None], means_by(periods, horizons, weights))
    residuals, shares = np.log((sizes + _TINY) / factors), np.bincount(periods, weights) / weights.sum()
    variances = (residuals - (residuals @ shares)[:, None]) ** 2 @ shares + _TINY
    logs: Floats = -np.log(variances) / (2 * shares @ shares)
    return logs


def _deviations(drift_share: Floats | float, horizons: Floats) -> Floats:
    deviations: Floats = np.sqrt(1 - drift_share + drift_share * horizons)
    return deviations
