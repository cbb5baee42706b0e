"""Support vector machines and the other kernel methods."""
