"""Telling workers that get nowhere from workers that are slow."""

from autoscaler.core.goals.estimates.flow import Flow, rate_window
from autoscaler.core.goals.estimates.startup import Startup
from autoscaler.core.goals.wording import span
from autoscaler.policy import Policy

# Progress has stopped when nothing finishes for this many items' time, by the clock and in work done.
STALL_ITEMS = 4
STALL_WORK = 10
STALL_AT_LEAST = 90.0
STALL_LOADING = 330.0
STALL_STARTING = 600.0
STALL_WITHOUT_EVIDENCE = 900.0


def why_stalled(policy: Policy, flow: Flow, startup: float) -> str | None:
    if flow.starting_for > max(STALL_STARTING, STALL_ITEMS * startup):
        return f"no pod has got past starting in {span(flow.starting_for)}; read the pods' Events"
    if flow.stalled_for < max(rate_window(policy.queue and policy.queue.throughput), STALL_AT_LEAST):
        return None
    silence = span(flow.stalled_for)
    if not flow.busy:
        advice = "check the workers' logs, or set worker.startup if they are still loading"
        return f"{flow.depth:g} items wait and no worker has taken one for {silence}; {advice}"
    duration = flow.duration_before_stall
    if duration is None:
        if flow.stalled_for < STALL_WITHOUT_EVIDENCE:
            return None
        return f"no item has finished in {silence}; if they take that long, set worker.itemDuration"
    if flow.stalled_for < STALL_ITEMS * duration or flow.stalled_work < STALL_WORK * duration:
        return None
    return f"no item has finished for {silence}, though they took {span(duration)}; check the workers' logs"


def may_be_loading(policy: Policy, known: Startup, flow: Flow) -> bool:
    """Whether workers that take nothing are not Ready yet, or nothing says how long they need."""
    if flow.busy or not known.loading_for:
        return False
    if known.unready:
        return flow.stalled_for < STALL_STARTING
    return not known.load.count and policy.worker.startup is None and flow.stalled_for < STALL_LOADING
