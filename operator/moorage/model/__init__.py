"""Kubernetes objects, decoded into small typed values that hold only what scheduling needs."""
