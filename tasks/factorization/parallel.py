"""Share a large fit among threads, so that its result does not depend on their number."""

LARGE = 2**23
"""A V with more entries than this is worth several threads."""


def is_large(pixels: int, images: int) -> bool:
    """Return whether a fit to a V of this size uses the threads that `use_threads` allows."""
    return pixels * images > LARGE
