"""Hedgerow's services: the gRPC server, the training workers, their store, and the client.

Names load on first use, so that each program imports only its own part.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
