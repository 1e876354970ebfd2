"""The engine: decides where pods go and who makes room for them.

It does no I/O and has no clock: objects come in through `State.observe`, the time is an argument,
and each decision goes out as a value that holds its reasons. Read `decide.py` first, then
`cluster.py` for what it judges and `filters/` for the rules.
"""
