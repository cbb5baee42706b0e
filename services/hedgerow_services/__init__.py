"""Queued training, the model store, serving, the client and the command line."""
