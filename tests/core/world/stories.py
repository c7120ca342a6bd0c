"""Seeded stories: a few tenants, and what happens to them."""

import random

from tests.core.world.loop import Tenant, World
from tests.core.world.workloads import WAYS

FAULTS_LAST = 420
ON_DEMAND = range(1000, 1012)  # The seeds of the stories whose Jobs are gated on demand.
_LASTING = ("refused", "stuck", "image", "crash", "sidecar", "suspended")
_SETTINGS = (
    {},
    {},
    {"goal": {"itemsPerWorker": 3}},
    {"goal": {"maxWait": "1m"}, "worker": {"itemDuration": 10}},
    {"scaleUp": {"stabilize": 20, "maxPerMinute": 4}},
    {"fallback": {"after": "40s", "workers": 2}},
)


def world_of(seed, **options):
    chance, ways = (
        random.Random(seed),
        [way for way in WAYS if way.startswith("on demand") == (seed in ON_DEMAND)],
    )
    budget = chance.choice([None, 6])
    tenants = [
        Tenant(
            f"t{number}",
            ways[seed % len(ways)] if number == 0 else chance.choice(ways),
            duration=chance.choice([4, 10, 25]),
            scrape=chance.choice([5, 15, 30]),
            in_flight=chance.random() < 0.6,
            max=chance.choice([1, 4, 8]),
            **({"budget": {"name": "pool", "priority": chance.choice([0, 10])}} if budget else {}),
            **chance.choice(_SETTINGS),
        )
        for number in range(2 if budget else 1)
    ]
    return World(*tenants, budget=budget, **options)


def play(world, seed, check=lambda world: None):
    """Items come and things go wrong, and then all is mended. `check` is called each second."""
    chance = random.Random(-seed)
    happenings = chance.sample([*_LASTING, "failure", "eviction", "edit", "loss", "outage", "restart"], 3)
    happenings += ["items", "items", "stream", "mend"]
    for _ in range(FAULTS_LAST // 15):
        if chance.random() < 0.6:
            _happen(world, chance.choice(world.tenants), chance.choice(happenings), chance)
        for _ in range(chance.randint(1, 29)):
            check(world.run(1))
    for tenant in world.tenants:
        _happen(world, tenant, "mend", chance)
        tenant.topped_up_to = 0
        tenant.workload.depth += 3


def _happen(world, tenant, what, chance):
    workload = tenant.workload
    if what in _LASTING:
        workload.faults.add(what)
    elif what == "items":
        workload.depth += chance.choice([1, 3, 12])
    elif what == "stream":
        tenant.topped_up_to = 0 if tenant.topped_up_to else 12
    elif what == "failure":
        workload.fail_one()
    elif what == "eviction":
        workload.evict_one()
    elif what == "edit" and tenant.way == "launched":
        workload.edit()
    elif what == "loss":
        tenant.loses = chance.choice(["requests", "replies"])
    elif what == "outage":
        tenant.has_data = False
    elif what == "restart":
        world.restart()
    elif what == "mend":
        workload.mend()
        tenant.has_data, tenant.loses = True, None
