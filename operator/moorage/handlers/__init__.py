"""Kopf's handlers. They are thin: each hands what it hears to `scheduling`, and writes nothing."""
