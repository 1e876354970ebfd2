"""Keeps users' text from being taken for anything else."""


def printable(text: str) -> str:
    """The text with control characters escaped, so that no terminal or log reader obeys them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
