"""Decision trees, ensembles and support vector machines as scikit-learn estimators.

Names load on first use, so that a program which needs only tables or the catalogue imports neither Numba nor
scikit-learn.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
