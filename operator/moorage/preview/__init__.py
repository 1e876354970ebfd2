"""Asks the engine about a snapshot of the cluster: how full it is, why a pod waits, what if.

Each answer is a `Report`, which the commands print as text or as JSON. Nothing here calls the API.
"""
