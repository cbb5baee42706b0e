"""Models that can be fitted without the features that tell the time."""

from hedgerow.data.dataset import Dataset
from hedgerow.data.time_features import without_time_features
from hedgerow.estimator import Estimator, estimator
from hedgerow.progress import Progress


@estimator(None)
class MayIgnoreTime(Estimator):
    """A model that learns a season from the date carries it on into later days, where the season has turned.

    The features are hidden by setting them to zero, so this suits only models on which a constant has no effect.

    Parameters
    ----------
    undated
        Whether a fit with `time` ignores the numbers that rise with it, such as a date's count of days. The parts of
        a date that have come round again, such as its weekday, are still read.
    """

    undated: bool = False

    def learn_features(self, data: Dataset, progress: Progress) -> Dataset:
        data = super().learn_features(data, progress)
        return without_time_features(data) if self.undated else data
