"""Moorage beside the real kube-scheduler, in turns on the same work: `python -m benchmarks --help`.

Each benchmark is a function from a `Size` to `Table`s, and its docstring is its method. `rig.py`
is what they measure with, `workloads.py` what they schedule, and `results.py` what they return.
"""
