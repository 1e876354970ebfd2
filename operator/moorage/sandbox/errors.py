"""The one exception that the sandbox's callers need to know."""


class SandboxError(Exception):
    """Something went wrong in the sandbox, and the message is fit to show to a user."""
