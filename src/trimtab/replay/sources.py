"""Where recordings come from: CSV files as spreadsheets save them, and the cluster's own history."""

import csv
import io
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache

from trimtab.execution.platform import HasPast
from trimtab.model.errors import InputError
from trimtab.model.platform import Samples
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed, suggestion
from trimtab.replay.recording import Key, Recording, recorded

MAX_BYTES = 256 * 2**20
DELIMITERS = ";\t,"
TIME_COLUMNS = ("time", "timestamp")
HEADER_LINE = re.compile(r'(?im)^((?:[^\r\n]*[;\t,])? *"?(?:time|timestamp)"? *[;\t,\r\n])')
YEAR_FIRST = re.compile(r"^(\d{4})[-/.] ?(\d\d?)[-/.] ?(\d\d?)\.?(?: +(\d\d?)(?=:))?")
MILLISECONDS_FROM, YEAR_9000 = 1e11, 2.2e11
LARGEST = 1e21
Usage = Recording[tuple[str, str]]  # by workload and resource


class Table:
    """A CSV file's header and rows, with errors that name the line."""

    def __init__(self, content: bytes, source: str) -> None:
        self.source = source
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{source}: is not UTF-8 text; save it as 'CSV UTF-8'") from None
        # A title may stand above the header, and so may the `sep=;` that Grafana writes for Excel.
        above = HEADER_LINE.search(text, 0, 65536) or re.match(r"\s*sep=.\r?\n()", text)
        start = above.start(1) if above else 0
        self._skipped, text = text.count("\n", 0, start), text[start:]
        first = re.search(r"[^\r\n]*\w[^\r\n]*", text[:65536].lstrip())
        self._delimiter = max(DELIMITERS, key=(first.group() if first else "").count)
        self._decimal_comma = self._delimiter != "," and bool(re.search(r"\d,\d", text))
        self._reader = csv.reader(io.StringIO(text, newline=""), delimiter=self._delimiter, strict=True)
        self.header = next(self._lines(), [])
        while self.header and not self.header[-1]:
            self.header.pop()
        self._check_header()

    def column(self, *names: str) -> int | None:
        """That of the first of these names which the header has, in any letter case."""
        folded = [name.casefold() for name in self.header]
        return next((folded.index(name.casefold()) for name in names if name.casefold() in folded), None)

    def required(self, *names: str) -> int:
        if (found := self.column(*names)) is None:
            has = listed((f"'{name:.40}'" for name in self.header), most=8)
            raise InputError(f"{self.source}: needs a column '{names[0]}'; its first line has {has}")
        return found

    def rows(self) -> Iterator[list[str]]:
        for row in self._lines():
            if len(row) < len(self.header) or any(row[len(self.header) :]):
                raise self.problem(f"has {len(row)} cells, and the first line has {len(self.header)}")
            yield row

    def number(self, row: list[str], column: int) -> float:
        """NaN for an empty cell."""
        text = row[column]
        try:
            if self._decimal_comma and "." in text:
                raise ValueError  # it may separate thousands
            value = float(text.replace(",", ".") if self._decimal_comma else text or "nan")
        except ValueError:
            value = math.inf if text else math.nan
        if abs(value) > LARGEST:
            example = "1234,5" if self._decimal_comma else "1234.5"
            cause = f"should be a plain number such as {example}, without a unit or thousands separator"
            raise self.problem(f"{self.header[column]:.40} is '{text:.40}', and {cause}")
        return value

    def moment(self, row: list[str], column: int) -> float:
        if (moment := _moment(row[column])) is None:
            wanted = "a date and time such as 2026-03-02 09:00:00, or whole seconds since 1970"
            raise self.problem(f"the time is '{row[column]:.40}', and should be {wanted}")
        return moment

    def problem(self, cause: str) -> InputError:
        return InputError(f"{self.source}: line {self._reader.line_num + self._skipped}: {cause}")

    def _lines(self) -> Iterator[list[str]]:
        try:
            for row in self._reader:
                if any(cells := [cell.strip() for cell in row]):
                    yield cells
        except csv.Error as error:
            raise self.problem(f"is not valid CSV: {error}") from None

    def _check_header(self) -> None:
        if not self.header:
            raise InputError(f"{self.source}: is empty")
        seen: set[str] = set()
        for name in filter(None, self.header):
            if name.casefold() in seen:
                raise self.problem(f"there are two columns '{name:.40}'")
            seen.add(name.casefold())


@lru_cache(maxsize=2**16)
def _moment(text: str) -> float | None:
    """Without a zone it is UTC. A fraction may be a spreadsheet's count of days, or rounded as in 1.7E+09."""
    try:
        if text.isdecimal():
            seconds = float(text) / (1000 if float(text) >= MILLISECONDS_FROM else 1)
        else:
            written = datetime.fromisoformat(YEAR_FIRST.sub(_as_iso, text))
            seconds = written.replace(tzinfo=written.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
    return seconds if 0 <= seconds < YEAR_9000 else None


def _as_iso(written: re.Match[str]) -> str:
    """Spreadsheets leave out leading zeros, as in 2026/3/2 9:00."""
    year, month, day, hour = written.groups()
    return f"{year}-{month:0>2}-{day:0>2}" + (f" {hour:0>2}" if hour else "")


def usage_in(table: Table, snapshot: Snapshot) -> tuple[Usage, list[str]]:
    """A row for each time and workload, and a column for each resource. Also returns warnings."""
    time, workload = table.required(*TIME_COLUMNS), table.required("workload")
    offered = dict.fromkeys(name for node in snapshot.nodes for name in node.capacity)
    columns = {name: column for name in offered if (column := table.column(name)) is not None}
    if not columns:
        raise InputError(f"{table.source}: needs a column for a resource: {listed(offered, 'or')}")
    ids, strangers = _ids_by_name(snapshot), dict[str, None]()
    samples: dict[tuple[str, str], dict[float, float]] = defaultdict(dict)
    for row in table.rows():
        if (key := ids.get(row[workload])) is None:
            strangers[f"'{row[workload]:.40}'"] = None
            continue
        moment = table.moment(row, time)
        for name, column in columns.items():
            if (value := table.number(row, column)) < 0:
                raise table.problem(f"{name} is negative")
            _add(samples[key, name], moment, value, table)
    if strangers and not samples:
        raise InputError(f"{table.source}: no workload of the cluster is called {listed(strangers, 'or')}")
    warnings = _unread(table, [time, workload, *columns.values()], offered)
    if strangers:
        warnings.append(f"left out {listed(strangers)}, as that is not the id or unique name of a workload")
    return recorded(_listed(samples), table.source), warnings


def usage_of(platform: HasPast, snapshot: Snapshot, since: float) -> Usage:
    samples = {
        (workload.id, name): [sample for sample in past if sample[0] >= since]
        for workload in snapshot.workloads
        for name, past in platform.past_use(workload).items()
    }
    return recorded(samples, "the cluster's history")


def series_in(
    table: Table, names: Collection[str], optional: Collection[str] = ()
) -> tuple[Recording[str], list[str]]:
    """A row for each time, and a column for each name. A single column stands for a single name."""
    time = table.required(*TIME_COLUMNS)
    columns = {name: column for name in optional if (column := table.column(name)) is not None}
    if len(names) == 1 and len(table.header) == 2 and not columns:
        columns = dict.fromkeys(names, 1 - time)
    else:
        columns |= {name: table.required(name) for name in sorted(names)}
    samples: dict[str, dict[float, float]] = {name: {} for name in columns}
    for row in table.rows():
        moment = table.moment(row, time)
        for name, column in columns.items():
            _add(samples[name], moment, table.number(row, column), table)
    return recorded(_listed(samples), table.source), _unread(table, [time, *columns.values()], optional)


def _add(series: dict[float, float], moment: float, value: float, table: Table) -> None:
    if moment in series:
        raise table.problem("an earlier line has the same time; where clocks change, write the zone too")
    series[moment] = value


def _listed(samples: Mapping[Key, Mapping[float, float]]) -> dict[Key, Samples]:
    return {key: list(series.items()) for key, series in samples.items()}


def _ids_by_name(snapshot: Snapshot) -> dict[str, str]:
    uses = Counter(workload.name for workload in snapshot.workloads)
    named = {one.name: one.id for one in snapshot.workloads if one.name and uses[one.name] == 1}
    return named | {one.id: one.id for one in snapshot.workloads}


def _unread(table: Table, read: Collection[int], known: Collection[str]) -> list[str]:
    names = [name[:40] for column, name in enumerate(table.header) if name and column not in read]
    return (
        [f"{table.source}: no use is made of {listed(names)}{suggestion(names[0], known)}"] if names else []
    )
