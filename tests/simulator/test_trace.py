import pytest

from autoscaler.simulator import InputError, Item
from autoscaler.simulator.arrivals.cells import DateOrder, Decimal
from autoscaler.simulator.arrivals.trace import read_trace

ITEMS = [Item(0, 12.5), Item(90, 1200)]
MARCH_14 = 1710406800  # 09:00 UTC.


@pytest.mark.parametrize(
    "content",
    [
        b"arrival,duration\n0,12.5\n90,1200\n",
        b"0,12.5\n90,1200",
        b"0;12,5\n90;1200",
        b"\xef\xbb\xbfArrival;DURATION\r\n90;1.200,0\r\n;\r\n0;12,5\r\n",
        b'sep=,\nArrival and duration\n\nn,duration,arrival,\n1,"1,200.0",90,\n2,12.5,0,\nTotal,1212.5',
        "arrival\tduration\n0\t12,5\n90\t1\u00a0200\n".encode("utf-16"),
        "Größe;Arrival (s);Duration (ms)\nä;0;12500\nö;90;1200000\n".encode("cp1252"),
        *(
            "arrival;duration\n0;12,5\n90;1\u00a0200".encode(code)
            for code in ("utf-16-be", "utf-32", "cp1252")
        ),
        "arrival;duration\n0;12.5\n90;1\u2019200".encode("cp1252"),
        "キュー,arrival,duration\n表,0,12.5\n表,90,1200".encode("shift_jis"),
        *("arrival,Duration (\u00b5s)\n0,12500000\n90,1.2e9".encode(code) for code in ("utf-8", "cp1252")),
        b"# exported\narrival,duration\n0:00:00,12.5s\narrival,duration\n0:01:30,20m\n",
        b"arrival   duration\n0   12.5\n90   1.2e3\n",
    ],
)
def test_every_spelling_gives_the_same_items(content):
    assert read_trace(content) == (ITEMS, None)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2024-03-14 09:00:00", "2024-03-14T10:01:30+01:00"),
        ("14.03.2024 09:00", "14.03.2024 09:01:30"),
        ("3/14/24 9:00 AM", "3/14/24 9:01:30 AM"),
        ("14-Mar-2024 09:00", "March 14, 2024 09:01:30"),
        ("1710406800", "1710406890"),
        ("1710406800000", "1710406890000"),
    ],
)
def test_times_count_from_the_first(first, second):
    assert read_trace(f"arrival;duration\n{second};1200\n{first};12.5".encode()) == (ITEMS, MARCH_14)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("", "no rows"),
        ("0,1\n#N/A,2", "line 3: cannot read the arrival"),
        ("0,NaN", "line 2: cannot read the duration"),
        ("0,", "line 2: the duration is empty"),
        ("0,-4", "negative"),
        ("0,12,5", "more than 2 values"),
        ('0,"1,200"', "--decimal"),
        ('0,"1,5"\n1,2.5', "line 2 has a decimal comma"),
        ("01/02/2024 09:00,1", "--date-order"),
        ("2024-03-14 09:00,1\n17,1", "line 3"),
        ("45365.375,1\n45365.5,1", "count of days"),
    ],
)
def test_what_is_unclear_is_refused_with_its_line(rows, words):
    with pytest.raises(InputError, match=words):
        read_trace(f"arrival,duration\n{rows}".encode())


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b" \n", "is empty"),
        (b"PK\x03\x04", "save it as CSV"),
        ("0,1\n2,3".encode("utf-16")[:-1], "cut off"),
        (b"arrival,duration\n0,\x965", "cannot read the duration"),
        (b"start,end\n1,2", "but has"),
        (b"arrival\n2024-03-14 09:00:00", "needs a header"),
        (b"arrival,duration,duration\n1,2,3", "two duration columns"),
    ],
)
def test_other_files_are_refused(content, words):
    with pytest.raises(InputError, match=words):
        read_trace(content)


def test_options_settle_what_is_unclear():
    numbers = b"arrival;duration\n0;1.200"
    assert [read_trace(numbers, decimal=mark).items[0].duration for mark in Decimal] == [1.2, 1200]
    dates = b"arrival,duration\n01/02/2024,1\n02/02/2024,1"
    assert [read_trace(dates, date_order=order).items[1].arrival / 86400 for order in DateOrder] == [1, 31]
