"""Who wants places, and how each has been served so far. turns.py deals by this."""

import math

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.model.allotment import Allotment

# The shortest turn of a party that has to be resized to give way, and how long any is waited for.
TURN = 60.0
# A newcomer goes this far ahead in the line, and so does one that is overdue. So no stream of newcomers
# can starve the others.
HEAD_START = 120.0
_SLIGHT = 1e-6


class Standing(Struct, frozen=True, gc=False):
    """How a party has been served, at one moment."""

    ahead: float = 0.0  # The place-seconds that it has had beyond its share.
    held_for: float = 0.0  # Its odd place.
    is_slow: bool = False  # It has long been asked for a place, and none of its workers has ended.
    is_new: bool = True  # It has not had a place lately.
    is_overdue: bool = False  # It has waited for most of a round.


class Party(Struct, frozen=True, gc=False):
    """One who wants places, in workers."""

    wanted: int
    places: int  # What it may run without asking: its size, or its pods if they are more.
    terminating: int = 0
    minimum: int = 0
    cost: float = 1.0
    weight: float = 1.0
    kept: int = 0  # The places that it is due whatever the others want, as it may not shrink.
    # Its shortest turn. 0 if each worker frees its place as it ends; infinite if giving way would stop work.
    turn: float = math.inf
    standing: Standing = Standing()

    @property
    def held(self) -> int:
        return self.places + self.terminating


class Service(Struct, frozen=True, gc=False):
    """The record behind a party's standing. It changes only when the party's lot does."""

    at: float
    ahead: float
    rate: float | None  # At which `ahead` grows. None while it wants no odd place, and its lead fades.
    held_since: float | None
    asked: tuple[float, int] | None  # Since when it has been asked to come down, and to how many.
    is_new: bool
    # Place-seconds beyond even its odd place, taken while others waited, and the rate at which they grow.
    debt: float = 0.0
    debt_rate: float = 0.0
    overdue_at: float = math.inf

    def standing(self, places: int, now: float) -> Standing:
        elapsed = now - self.at
        ahead = max(self.ahead - elapsed, 0.0) if self.rate is None else self.ahead + self.rate * elapsed
        is_slow = self.asked is not None and places > self.asked[1] and now >= self.asked[0] + TURN
        held_for = 0.0 if self.held_since is None else now - self.held_since
        return Standing(ahead, held_for, is_slow, self.is_new, now >= self.overdue_at)


def record_service(
    old: Service | None, party: Party, share: Allotment, now: float, *, is_scarce: bool
) -> Service | None:
    """After a division. `is_scarce` says that someone goes short. None if there is nothing to remember."""
    (own, part), places = split(share.exact), max(party.places, share.granted)
    holds, is_new = bool(part) and places > own, party.standing.is_new and not places
    rate, held_since, asked = holds - part if part else None, None, None
    if holds:
        goes_on = old is not None and party.places > own
        held_since = old.held_since if old and goes_on and old.held_since is not None else now
    if is_scarce and party.places > share.granted:
        goes_on = old is not None and old.asked is not None and party.places > old.asked[1]
        asked = (old.asked[0] if old and old.asked and goes_on else now, share.granted)
    debt = max(old.debt + old.debt_rate * (now - old.at), 0.0) if old and part else 0.0
    # Paid off at once, a debt would cost many rounds. This makes each wait longer, but not a round long.
    repaid = part / 2 if holds and debt else 0.0
    debt_rate = places - own - 1 - repaid if holds else 0.0
    ahead, rate = party.standing.ahead + share.drift, None if rate is None else rate + repaid
    overdue_at = old.overdue_at if old and part and not holds else math.inf
    if old and old.held_since is not None and part and not holds and not party.turn:
        overdue_at = now + (now - old.held_since) * (1 / part - 1 / 2)
    new = Service(now, ahead, rate, held_since, asked, is_new, debt, debt_rate, overdue_at)
    if old is None:
        return None if rate is None and asked is None else new
    if share.drift or replace(old, at=now, ahead=ahead, debt=debt) != new:
        return new
    is_forgotten = rate is None and asked is None and ahead <= 0 and now >= old.at + HEAD_START
    return None if is_forgotten else old


def split(exact: float) -> tuple[int, float]:
    """The whole places of a share, and the fraction of an odd one."""
    own = int(exact + _SLIGHT)
    return own, exact - own if exact - own > _SLIGHT else 0.0
