"""When the waiting items arrived, taking them to leave the queue in the order in which they came."""

from itertools import pairwise

# The most cohorts that are kept: to plan with, and to report on.
MANY, FEW = 16, 10
_NOTHING = 1e-6

Cohort = tuple[float, float]  # When some waiting items arrived, and how many they are.
Cohorts = tuple[Cohort, ...]  # Oldest first.


def spread(depth: float, at: float, seconds: float) -> Cohorts:
    """Items that arrived evenly in the seconds before `at`."""
    if not depth or not seconds:
        return ((at, depth),) if depth else ()
    parts = min(max(int(depth), 1), 4)
    return tuple((at - seconds * (1 - (part + 0.5) / parts), depth / parts) for part in range(parts))


def advance(cohorts: Cohorts, newest: Cohort, depth: float, most: int) -> Cohorts:
    """The last `depth` items to have arrived."""
    kept: list[Cohort] = []
    left = depth
    for at, count in (newest, *reversed(cohorts)):
        if left <= _NOTHING:
            break
        if count > _NOTHING:
            kept.append((at, min(count, left)))
            left -= count
    if left > _NOTHING:  # Items came back from the workers.
        at, count = kept.pop() if kept else (newest[0], 0.0)
        kept.append((at, count + left))
    kept.reverse()
    while len(kept) > most:
        # Join the pair that misdates the fewest item-seconds.
        errors = [(later - at) * count for (at, _), (later, count) in pairwise(kept)]
        i = errors.index(min(errors))
        at, count = kept[i][0], kept[i][1] + kept[i + 1][1]
        # A plan errs towards older, and a report to neither side.
        kept[i : i + 2] = [(at if most == MANY else at + errors[i] / count, count)]
    return tuple(kept)


def starting_at(cohorts: Cohorts, oldest: float, guessed_until: float) -> Cohorts:
    """Corrected by the broker's date for the oldest. Those that came by `guessed_until` were never seen to.

    One item that keeps coming back says nothing of the others, so it moves no date that was seen.
    """
    if not cohorts or cohorts[0][0] <= oldest:
        return tuple((max(at, oldest), count) for at, count in cohorts)
    first, count = cohorts[0]
    if first <= guessed_until:
        return tuple((at - (first - oldest) * (at <= guessed_until), count) for at, count in cohorts)
    rest = ((first, count - 1),) if count > 1 else ()
    return ((oldest, min(count, 1.0)), *rest, *cohorts[1:])
