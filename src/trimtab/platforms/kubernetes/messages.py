"""Makes what a server or a plugin says fit to be quoted."""

MAX_MESSAGE = 400


def one_line(text: str) -> str:
    return "".join(filter(str.isprintable, " ".join(text.split())[:MAX_MESSAGE]))
