"""Weighted max-min fairness over whole workers."""

import heapq
from collections.abc import Sequence

from msgspec import Struct

ROUNDING = 1e-9


class Claim(Struct, frozen=True, gc=False):
    """One party to a division."""

    low: int  # Given whatever the total.
    high: int  # The most it can use.
    cost: float = 1.0
    weight: float = 1.0
    holds: int = 0  # Breaks ties, so that an odd worker stays where it is.


def exact_shares(total: float, claims: Sequence[Claim]) -> list[float]:
    """As `fair_shares`, if workers could be split."""
    # As the level rises, each claim takes units from where it leaves its low to where it meets its high.
    bends = sorted(
        (workers * claim.cost / claim.weight, slope)
        for claim in claims
        for workers, slope in ((claim.low, claim.weight), (claim.high, -claim.weight))
    )
    level = slope = 0.0
    left = total - sum(claim.low * claim.cost for claim in claims)
    for bend, change in bends:
        if left <= 0 or (bend - level) * slope > left:
            level += left / slope if left > 0 else 0.0
            break
        left, level, slope = left - (bend - level) * slope, bend, slope + change
    return [max(min(level * claim.weight / claim.cost, claim.high), claim.low) for claim in claims]


def fair_shares(total: float, claims: Sequence[Claim]) -> list[int]:
    """Workers for each claim. Beyond the lows, they cost at most `total` together."""
    total += ROUNDING
    if sum(claim.high * claim.cost for claim in claims) <= total:
        return [claim.high for claim in claims]
    if len(claims) == 1:
        return [max(int(total / claims[0].cost), claims[0].low)]

    def at(level: float) -> list[int]:
        return [max(min(int(level * claim.weight / claim.cost), claim.high), claim.low) for claim in claims]

    def cost_of(shares: list[int]) -> float:
        return sum(share * claim.cost for share, claim in zip(shares, claims, strict=True))

    # Raise the level in bulk until less than a worker each is left to give; a huge total is then no slower.
    below, above = 0.0, max(claim.high * claim.cost / claim.weight for claim in claims)
    finest = min(claim.cost / claim.weight for claim in claims)
    for _ in range(100):
        if above - below <= finest:
            break
        middle = (below + above) / 2
        below, above = (middle, above) if cost_of(at(middle)) <= total else (below, middle)
    shares = at(below)
    left = total - cost_of(shares)

    def turn(index: int) -> tuple[float, bool, int]:
        claim, share = claims[index], shares[index]
        return round((share + 1) * claim.cost / claim.weight, 9), claim.holds <= share, index

    waiting = [turn(index) for index, claim in enumerate(claims) if shares[index] < claim.high]
    heapq.heapify(waiting)
    while waiting:
        index = heapq.heappop(waiting)[-1]
        if claims[index].cost <= left:
            left -= claims[index].cost
            shares[index] += 1
            if shares[index] < claims[index].high:
                heapq.heappush(waiting, turn(index))
    return shares
