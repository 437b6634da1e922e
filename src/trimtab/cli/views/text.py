"""Lines and columns. Whatever a name or a reason holds is shown as text."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from trimtab.model.cause import Reason
from trimtab.model.wording import escaped
from trimtab.text.say import say
from trimtab.text.voice import COMMAND_VOICE

Part = Reason | tuple[Reason, str] | Text  # plain, with a style, or a line already made

# One long cell pushes its own row aside rather than widening every row.
WIDEST_COLUMN = 56  # most pods' ids fit


def line(*parts: Part) -> Text:
    text = Text()
    for part in parts:
        if isinstance(part, Text):
            text.append(part)
        else:
            words, style = part if isinstance(part, tuple) else (part, "")
            text.append(escaped(say(words, COMMAND_VOICE.get())), style)
    return text


def heading(title: Reason) -> Text:
    return line((title, "bold"))


def columns(rows: Sequence[Sequence[Part]]) -> Iterator[Text]:
    """Indented and aligned, and never cut or wrapped. A column with nothing in it is left out."""
    table = [[line(cell) for cell in row] for row in rows]
    widths = [
        min(max(cell.cell_len for cell in column), WIDEST_COLUMN) for column in zip(*table, strict=True)
    ]
    for row in table:
        text = Text()
        for cell, width in zip(row, widths, strict=True):
            if width:
                text.append(line("  ", cell, " " * (width - cell.cell_len)))
        text.rstrip()
        yield text
