"""What can go wrong in talking to a cluster."""

from http import HTTPStatus


class SetupError(Exception):
    """The cluster can't be used as it is. The message is one line that says what to do."""


class ApiError(Exception):
    """A request failed. `status` is 0 if no answer came."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later, and may even have taken effect."""
        busy = (HTTPStatus.UNAUTHORIZED, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
        return not 400 <= self.status < 500 or self.status in busy

    @property
    def outdated(self) -> bool:
        """Whether the object is gone, or no longer as the request assumed."""
        return self.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)
