"""Users' files: the one reader behind `train`, `predict`, `compare` and the client, and the writer of predictions.

A file becomes blocks of raw cells (`delimited`, `formats`), which lose the rows that are not examples
(`summaries`) and are typed (`column_types`). The reader settles only what is particular to a file, such as its
decimal mark; what a value means to a model is left to the model's schema.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
