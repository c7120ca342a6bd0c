"""A target's changes of size since this leader first saw it, in a fixed number of rows.

When the rows run out, the two neighbours that cover the least time for their age become one. So the last
changes stay apart, and older ones are summed up ever more coarsely.
"""

import msgspec
from msgspec import Struct

MOST_ROWS = 40


class ChangeStatus(Struct, gc=False):
    """One change of the size decided on, or a run of them. The reason and the depth are those of the last."""

    since: float
    time: float
    count: int
    before: int
    after: int
    lowest: int
    highest: int
    reason: str
    depth: float | None


class _Packed(ChangeStatus, gc=False, array_like=True):
    """Without the keys."""


def with_change(packed: bytes, change: ChangeStatus) -> bytes:
    rows = condensed([*unpacked(packed), change], MOST_ROWS)
    return msgspec.msgpack.encode([msgspec.structs.astuple(row) for row in rows])


def unpacked(packed: bytes) -> list[ChangeStatus]:
    rows = msgspec.msgpack.decode(packed, type=list[_Packed]) if packed else []
    return [ChangeStatus(*msgspec.structs.astuple(row)) for row in rows]


def condensed(changes: list[ChangeStatus], most: int) -> list[ChangeStatus]:
    """Oldest first."""
    rows = list(changes)
    while len(rows) > most:
        newest, pairs = rows[-1].time, range(len(rows) - 1 - most // 4)
        at = min(pairs, key=lambda i: (rows[i + 1].time - rows[i].since) / max(newest - rows[i].since, 1))
        first, second = rows[at : at + 2]
        rows[at : at + 2] = [
            msgspec.structs.replace(
                second,
                since=first.since,
                count=first.count + second.count,
                before=first.before,
                lowest=min(first.lowest, second.lowest),
                highest=max(first.highest, second.highest),
            )
        ]
    return rows
