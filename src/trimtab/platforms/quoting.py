"""Makes what a server or a program says fit to be quoted in a message."""

MAX_MESSAGE = 400


def one_line(text: str, most: int = MAX_MESSAGE) -> str:
    return "".join(filter(str.isprintable, " ".join(text.split())[:most]))


def printable(said: object, most: int = MAX_MESSAGE) -> str:
    """For any value, or a whole reply: only its start is looked at."""
    return one_line(str(said)[: 4 * most], most)
