"""CSV files as people save them."""

import math

import pytest

from trimtab.model.errors import InputError
from trimtab.replay.sources import Table, series_in

CLEAN = "time,LOAD\n2026-03-02 09:00,1.5\n2026-03-02 09:01,2000\n2026-03-02 09:02,3\n"
NINE = 1772442000


def read(text):
    content = text if isinstance(text, bytes) else text.encode()
    recording = series_in(Table(content, "load.csv"), ["LOAD"])[0]
    return recording.start, recording.step, recording.series["LOAD"].tolist()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("2026-03-02", "2026/03/02"),
        CLEAN.replace("2026-03-02 09", "2026/3/2 9"),
        CLEAN.replace("2026-03-02 09", "2026. 03. 02. 9"),
        CLEAN.replace(" 09", " 9"),
        "sep=,\r\n" + CLEAN,
        "\n" + CLEAN.replace("\n", ",,\n") + ",,,\n\n",
        CLEAN.replace("time,LOAD", '"Timestamp", requests ').replace("2000", '"2E+03"'),
        "LOAD,time,note\n3,2026-03-02T10:02+01:00,late\n1.5,2026-03-02T09:00:00Z,\n2000,2026-03-02 09:01,\n",
        f"time,LOAD\n{NINE},1.5\n{NINE + 60}000,2000\n{NINE + 121},3",
    ],
)
def test_it_reads_the_same(text):
    assert read(text)[::2] == (NINE, [1.5, 2000, 3])


def test_an_empty_cell_and_a_missing_row_are_unknown():
    _, step, values = read(CLEAN.replace("2000", "") + "2026-03-02 09:03,4\n2026-03-02 09:05,6\n")
    assert (step, [math.isnan(value) for value in values]) == (60, [False, True, False, False, True, False])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("time,LOAD\n", "at least two moments"),
        (CLEAN.encode("utf-16"), "save it as 'CSV UTF-8'"),
        (CLEAN.replace("time", "when"), "needs a column 'time'; its first line has 'when' and 'LOAD'"),
        (CLEAN.replace("LOAD", "Time"), "two columns"),
        (CLEAN.replace("2026-03-02 09:01", "3/2/2026 9:01"), "line 3: the time is '3/2/2026 9:01'"),
        (CLEAN.replace("2026-03-02 09:01", "46083.376"), "line 3: the time is"),
        (CLEAN.replace("2000", '"2,000"'), "line 3: LOAD is '2,000'.*thousands"),
        (CLEAN.replace("2000", "2,000"), "line 3: has 3 cells"),
        (CLEAN.replace(",", ";").replace("1.5", "1,5").replace("2000", "2.000"), "line 3: LOAD is '2.000'"),
        (CLEAN.replace("2000", "20%"), "without a unit"),
        (CLEAN.replace("2000", '"2000'), "not valid CSV"),
        (CLEAN.replace("09:02", "09:01"), "line 4: an earlier line has the same time"),
        (CLEAN.replace("2026-03-02 09:02", "2062-03-02 09:02"), "the limit is 400"),
    ],
)
def test_it_names_the_cause(text, cause):
    with pytest.raises(InputError, match=f"load.csv: .*{cause}"):
        read(text)


@pytest.mark.parametrize(
    "above", ["Load, by time of day\r\n\r\n", "# Exported: 2026-04-03\n", "sep=;\nReport;\n"]
)
def test_a_title_above_the_header_is_passed_over_and_lines_keep_their_numbers(above):
    table = Table(f"{above}Time;load\n2026/03/02 09:00:00;1,5\nsoon;2\n".encode(), "file")
    rows = table.rows()
    first = next(rows)
    assert (table.header, table.moment(first, 0), table.number(first, 1)) == (
        ["Time", "load"],
        1772442000,
        1.5,
    )
    with pytest.raises(InputError, match=f"line {len(above.splitlines()) + 3}: "):
        table.moment(next(rows), 0)
