"""Errors that a user can put right. They are shown as a message, never as a traceback."""


class FloorcastError(Exception):
    """The message names the cause and the place."""


class RequestError(FloorcastError):
    """A request is invalid. The message starts with the field at fault."""


class ModelError(FloorcastError):
    """A model is missing, damaged, or cannot do what was asked of it."""


def no_rate(currency: str) -> RequestError:
    return RequestError(f"currency: {currency[:16]!r} has no rate under [rates] in the settings")
