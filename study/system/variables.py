"""Settings that come from the environment, where a user may have forgotten them."""

import os


def origin(variable: str, value: str | None) -> str:
    """Return ` (from VARIABLE)`, to follow `value` in a message, if the variable holds it."""
    return f" (from {variable})" if value and os.environ.get(variable) == value else ""
