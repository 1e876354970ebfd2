"""The loops that ask the engine for decisions and carry them out. Read `term.py` first."""
