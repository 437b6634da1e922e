"""Keeps text as text: what a server says in a message, and names in the path of a URL."""

from urllib.parse import quote

MAX_MESSAGE = 400


def one_line(text: str, most: int = MAX_MESSAGE) -> str:
    return "".join(filter(str.isprintable, " ".join(text.split())[:most]))


def printable(said: object, most: int = MAX_MESSAGE) -> str:
    """For any value, or a whole reply: only its start is looked at."""
    return one_line(str(said)[: 4 * most], most)


def path_of(*segments: object) -> str:
    return "".join(f"/{quote(str(segment), safe='')}" for segment in segments)
