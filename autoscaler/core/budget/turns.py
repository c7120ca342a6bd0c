"""Fairness over time: the one rule by which a budget's targets, and a target's queues, share places.

Each party has an exact share, such as 0.7 or 6.5 places. The whole places in it are its own. The odd place
goes round, to whoever has held one least for the fraction that it is due. Nobody has to make up for
the time in which it had the places to itself, and a wait lasts one round at most.
"""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from autoscaler.core.budget.fairness import ROUNDING, Claim, exact_shares, fair_shares
from autoscaler.core.budget.service import HEAD_START, TURN, Party, split
from autoscaler.core.model.allotment import Allotment


def share_out(
    total: float,
    free: float,
    parties: Sequence[Party],
    *,
    is_clogged: bool = False,
    at_most: Sequence[int] | None = None,
) -> list[Allotment]:
    """Of `total` units, nobody holds `free`. `is_clogged` says that a slow party outside holds some."""
    total, free = max(total, 0), max(free, 0)
    due, exact = _deal(total, parties)
    allowed = due
    if is_clogged or any(party.standing.is_slow for party in parties):
        allowed, exact = _around_the_slow(free, parties, due, exact)
    highs = allowed if at_most is None else list(map(min, allowed, at_most))
    granted = _grant(free, parties, highs, exact)
    drift, shares = _drift(parties, exact), []
    for party, entitled, most, grant, share in zip(parties, due, allowed, granted, exact, strict=True):
        own, part = split(share)
        shares.append(
            Allotment(
                max(entitled, most),
                grant,
                party.held,
                exact=share,
                drift=drift * part,
                own=own if part and grant > own else None,
                awaits_turn=bool(part) and grant <= own,
            )
        )
    return shares


def _drift(parties: Sequence[Party], exact: list[float]) -> float:
    """Places that stand idle put all behind alike. The line is kept near 0, where a newcomer joins it."""
    leads = [
        party.standing.ahead / part
        for party, (own, part) in zip(parties, map(split, exact), strict=True)
        if part and party.places <= own and party.standing.ahead
    ]
    return max(-TURN - max(leads, default=0.0), 0.0)


def _grant(free: float, parties: Sequence[Party], highs: list[int], exact: list[float]) -> list[int]:
    """What is free goes to whole places first, and then to odd ones, strictly in turn."""
    granted = [min(party.places, high) for party, high in zip(parties, highs, strict=True)]
    short = [i for i, high in enumerate(highs) if granted[i] < high] if free > ROUNDING else []
    short.sort(key=lambda i: _lead(parties[i], exact[i]))
    claims = [
        Claim(
            granted[i],
            max(min(highs[i], split(exact[i])[0]), granted[i]),
            parties[i].cost,
            parties[i].weight,
        )
        for i in short
    ]
    whole = fair_shares(free + sum(claim.low * claim.cost for claim in claims), claims)
    for index, grant in zip(short, whole, strict=True):
        free -= (grant - granted[index]) * parties[index].cost
        granted[index] = grant
    for index in short:
        more = min(highs[index] - granted[index], int(free / parties[index].cost + ROUNDING))
        granted[index], free = granted[index] + more, free - more * parties[index].cost
        if granted[index] < highs[index]:
            break
    return granted


def _around_the_slow(
    free: float, parties: Sequence[Party], due: list[int], exact: list[float]
) -> tuple[list[int], list[float]]:
    """Places that are not given back must not starve some of the others, who take turns in the rest."""
    others = [i for i, party in enumerate(parties) if not party.standing.is_slow]
    room = free + sum(parties[i].places * parties[i].cost for i in others)
    if sum(due[i] * parties[i].cost for i in others) <= room + ROUNDING:
        return due, exact
    rest = [_spared(parties[i], due[i]) for i in others]
    allowed = [max(min(most, party.places - 1), party.kept) for party, most in zip(parties, due, strict=True)]
    exact = list(exact)
    for index, most, share in zip(others, *_deal(room, rest), strict=True):
        allowed[index], exact[index] = most, share
    return allowed, exact


def _spared(party: Party, places: int) -> Party:
    """One that cannot give way for another's turn keeps so many of its places."""
    return (
        replace(party, kept=max(party.kept, min(party.places, places))) if party.turn == math.inf else party
    )


def _deal(total: float, parties: Sequence[Party]) -> tuple[list[int], list[float]]:
    """The places that each is due now, and its exact share."""
    if sum(party.wanted * party.cost for party in parties) <= total + ROUNDING:
        return [party.wanted for party in parties], [float(party.wanted) for party in parties]
    lows = [max(min(party.minimum, party.wanted), party.kept) for party in parties]
    if sum(low * party.cost for low, party in zip(lows, parties, strict=True)) > total + ROUNDING:
        claims = [
            Claim(p.kept, low, p.cost, p.weight, p.places) for low, p in zip(lows, parties, strict=True)
        ]
    else:
        claims = [
            Claim(low, p.wanted, p.cost, p.weight, p.places) for low, p in zip(lows, parties, strict=True)
        ]
    if all(party.turn == math.inf for party in parties):
        due = _topped_up(total, parties, fair_shares(total, claims))
        return due, list(map(float, due))
    exact = exact_shares(total, claims)
    due = [split(share)[0] for share in exact]
    left = total + ROUNDING - sum(own * party.cost for own, party in zip(due, parties, strict=True))
    in_line = sorted(
        (i for i, share in enumerate(exact) if split(share)[1]),
        key=lambda i: (_lead(parties[i], exact[i]), (due[i] + 1) * parties[i].cost / parties[i].weight),
    )
    costly = [i for i in in_line if not due[i] and parties[i].cost > left and _has_turn(parties[i], exact[i])]
    if costly and (dealt := _with_room_for(costly, total, parties, due)):
        return dealt, exact
    _deal_odd_places(left, parties, in_line, due, exact)
    return _topped_up(total, parties, due), exact


def _topped_up(total: float, parties: Sequence[Party], due: list[int]) -> list[int]:
    """Units that are too few for the next in line go to whoever can use them."""
    left = total + ROUNDING - sum(own * party.cost for own, party in zip(due, parties, strict=True))
    if all(party.cost > left for party in parties):
        return due
    claims = [Claim(own, p.wanted, p.cost, p.weight, p.places) for own, p in zip(due, parties, strict=True)]
    return fair_shares(total, claims)


def _deal_odd_places(
    left: float, parties: Sequence[Party], in_line: list[int], due: list[int], exact: list[float]
) -> None:
    """Adds them to `due`. A turn that has begun goes on."""
    holders = [i for i in in_line if parties[i].places > due[i]]
    waiting = [i for i in in_line if parties[i].places <= due[i]]
    # Places that free themselves need no asking, unless a costly worker must save up several.
    must_save = len({parties[i].cost for i in in_line}) > 1
    can_give_way = []
    for index in sorted(holders, key=lambda i: parties[i].turn < math.inf):
        party = parties[index]
        if party.cost <= left:
            if (party.turn or must_save) and party.standing.held_for >= _turn(party, exact[index]):
                can_give_way.append(index)
            due[index], left = due[index] + 1, left - party.cost
    for index in waiting:
        cost, lead, giving, room = parties[index].cost, _lead(parties[index], exact[index]), 0, left
        for other in reversed(can_give_way):
            margin = _turn(parties[other], exact[other]) / 2
            if cost <= room or _lead(parties[other], exact[other]) <= lead + margin:
                break
            giving, room = giving + 1, room + parties[other].cost
        if cost <= room:
            for _ in range(giving):
                due[can_give_way.pop()] -= 1
            due[index], left = due[index] + 1, room - cost


def _with_room_for(costly: list[int], total: float, parties: Sequence[Party], due: list[int]) -> list[int]:
    """A worker that costs more than all the odd places together takes its turn out of the whole ones."""
    rest = {index: _spared(party, due[index]) for index, party in enumerate(parties)}
    room = total + ROUNDING - sum(max(party.minimum, party.kept) * party.cost for party in rest.values())
    for index in costly:
        cost, reserved = parties[index].cost, max(rest[index].minimum, rest[index].kept) * parties[index].cost
        if cost <= room + reserved:
            room, total = room + reserved - cost, total - cost
            del rest[index]
    if len(rest) == len(parties):
        return []
    dealt = dict(zip(rest, _deal(total, list(rest.values()))[0], strict=True))
    return [dealt.get(index, 1) for index in range(len(parties))]


def _has_turn(party: Party, exact: float) -> bool:
    """For one that has no equal to be compared with."""
    lead, turn = party.standing.ahead / exact, min(party.turn, TURN)
    if not party.places:
        return lead < -turn / 2
    return not party.turn or party.standing.held_for < party.turn or lead < turn / 2


def _lead(party: Party, exact: float) -> float:
    """The seconds without its odd place after which it would have had just its share."""
    part, standing = split(exact)[1], party.standing
    lead = standing.ahead / part if part else 0.0
    return lead - HEAD_START if standing.is_overdue or (standing.is_new and not party.places) else lead


def _turn(party: Party, exact: float) -> float:
    """The more places it has anyway, the less an odd one is worth a resize."""
    return party.turn * (1 + split(exact)[0])
