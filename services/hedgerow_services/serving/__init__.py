"""The gRPC server: loaded models, one prediction path, and thin adapters around it."""
