"""The process: start the endpoints, the watches and the election; stop the writers before the Lease."""

import asyncio
import os
import socket
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial

from autoscaler import __version__
from autoscaler.controller.policies.config_maps import PolicyConfigMaps
from autoscaler.controller.policies.stray_gates import StrayGates
from autoscaler.controller.reconcile.budget import Budgets
from autoscaler.controller.runtime.clock import Clock
from autoscaler.controller.runtime.config_reloader import ConfigReloader
from autoscaler.controller.runtime.services import AutoGate, DecisionHook, Role, Services
from autoscaler.controller.runtime.settings import (
    LEASE_LABEL,
    POD_ANNOTATION,
    PORT_ANNOTATION,
    ControllerSettings,
)
from autoscaler.controller.runtime.supervisor import Supervisor, Tasks
from autoscaler.controller.runtime.work_queue import WorkQueue
from autoscaler.kube import CachedDiscovery, Discovery, EventRecorder, KubeClient, KubeError, LeaderElection
from autoscaler.telemetry.logs import Log
from autoscaler.telemetry.meters import LONGEST_CATCH_UP
from autoscaler.telemetry.metrics import Metrics
from autoscaler.telemetry.reports import BudgetReport, ConfigReport, PolicyReport, TargetReport
from autoscaler.telemetry.server import Endpoints

# For writes that are already on their way to be answered, and so reported.
_STOP_GRACE = 0.5
_FLUSH_EVENTS = 1.0
_SUCCESSOR_WITHIN = 5.0
_COMPLAIN_AGAIN_AFTER = 60.0


class StartError(Exception):
    """The settings cannot be used. The message says why."""


class Controller:
    """One replica, and the board that its endpoints read."""

    def __init__(
        self,
        settings: ControllerSettings,
        log: Log,
        *,
        clock: Clock | None = None,
        on_decision: DecisionHook | None = None,
    ) -> None:
        self.instance = settings.pod_name or socket.gethostname()
        self.port = settings.port  # The one that is bound, once `started` is set.
        self.started = asyncio.Event()
        self._settings = settings
        self._log = log
        self._on_decision = on_decision
        self._metrics = Metrics()
        self._clock = clock or Clock()
        self._supervisor = Supervisor(log, self._metrics)
        self._work = WorkQueue(self._clock, self._supervisor, self._metrics)
        self._role = Role(self.is_leader)
        self._ended = asyncio.Event()
        self._was_leading = False  # When it was asked to stop.
        self._failure: BaseException | None = None
        self._election: LeaderElection | None = None
        self._config_maps: PolicyConfigMaps | None = None
        self._budgets: Budgets | None = None
        self._services: Services | None = None
        self._informed = asyncio.Event()
        self._counted_until = 0.0
        self._complaints: dict[str, tuple[str, float]] = {}

    def stop(self) -> None:
        self._ended.set()

    async def run(self) -> None:
        """Until `stop`. Raises StartError, or whatever ended one of its vital tasks."""
        async with AsyncExitStack() as stack:
            services = self._services = await self._set_up(stack)
            # The stack unwinds in reverse: writers, then watches, then the Lease.
            campaign, strays = Tasks(self._fail), StrayGates(services)
            stack.push_async_callback(self._leave_no_gate, strays)
            stack.push_async_callback(campaign.stop)
            stack.push_async_callback(services.vital.stop)
            stack.push_async_callback(services.chores.stop, _STOP_GRACE)
            stack.callback(self._stand_down)
            self._budgets = Budgets(services)
            self._config_maps = PolicyConfigMaps(services, self._budgets, strays, self._review_role)
            services.vital.spawn(strays.run(self._review_role), "stray gates")
            services.vital.spawn(self._work.run(), "decide")
            on_reload = self._supervisor.guarded(self._config_maps.config_changed)
            services.vital.spawn(services.reloader.follow(on_reload), "config")
            if self._settings.leader_elect:
                self._election = self._candidacy(services.client)
                campaign.spawn(self._campaign(self._election), "election")
            self._log.info("started", version=__version__, server=services.client.server, port=self.port)
            self.started.set()
            await self._ended.wait()
        if self._failure is not None:
            raise self._failure
        self._log.info("stopped")

    async def _set_up(self, stack: AsyncExitStack) -> Services:
        settings, metrics = self._settings, self._metrics
        try:
            reloader = ConfigReloader(settings, metrics, self._log)
            stack.push_async_callback(reloader.aclose)
            connection = KubeClient.connect(
                settings.kubeconfig,
                settings.context,
                settings.kube_api_qps,
                on_request=lambda verb, code: metrics.kube_requests.labels(verb, code).inc(),
            )
            client = await stack.enter_async_context(connection)
        except (ValueError, KubeError) as error:
            raise StartError(str(error)) from None
        try:
            self.port = await stack.enter_async_context(
                Endpoints(self, metrics).serve(settings.host, settings.port)
            )
        except OSError as error:
            address = f"{settings.host or ''}:{settings.port}"
            # asyncio's own message repeats the address. A resolver's numbers are below zero.
            cause = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else error.strerror
            raise StartError(
                f"cannot listen on {address}: {cause or error}; set --metrics-bind-address"
            ) from None
        events = EventRecorder(
            client,
            instance=self.instance,
            flush_timeout=_FLUSH_EVENTS,
            on_error=partial(self._complain, "event"),
        )
        services = Services(
            settings=settings,
            clock=self._clock,
            supervisor=self._supervisor,
            client=client,
            discovery=CachedDiscovery(Discovery(client)),
            reloader=reloader,
            events=await stack.enter_async_context(events),
            metrics=metrics,
            log=self._log,
            work=self._work,
            vital=Tasks(self._fail),
            chores=Tasks(self._supervisor.report),
            role=self._role,
            auto_gate=AutoGate(settings.auto_gate),
            on_decision=self._on_decision,
        )
        metrics.controller_lag.set_function(
            lambda: max(map(services.lag_in, list(services.lag_meters)), default=0.0)
        )
        return services

    def _candidacy(self, client: KubeClient) -> LeaderElection:
        settings = self._settings
        pod = {POD_ANNOTATION: f"{client.namespace}/{settings.pod_name}"} if settings.pod_name else {}
        return LeaderElection(
            client,
            settings.leader_election_namespace or client.namespace,
            settings.leader_election_id,
            self.instance,
            labels={LEASE_LABEL: "true"},
            annotations={PORT_ANNOTATION: str(self.port), **pod},
            on_gain=self._supervisor.guarded(self._review_role),
            on_loss=self._supervisor.guarded(self._review_role),
            on_error=partial(self._complain, "lease"),
            timings=settings.lease_timings,
        )

    async def _campaign(self, election: LeaderElection) -> None:
        """A replica that cannot list the policies must not keep the Lease from one that can."""
        await self._informed.wait()
        await election.run()

    def _review_role(self) -> None:
        config_maps, role = self._config_maps, self._role
        if config_maps is None:
            return
        was_active = role.took_over_at is not None
        # A namespace that we may not read must not keep us from the others. A replica that was cut off
        # must catch up first, or it would act on policies that have since been edited.
        informed = was_active or all(each.current or each.refused for each in config_maps.informers)
        if informed and any(each.synced for each in config_maps.informers):
            self._informed.set()
        knows_cluster = self._services is not None and self._services.auto_gate.is_on is not None
        active = informed and knows_cluster and self.is_leader() and not role.stopping
        if active == was_active:
            return
        role.took_over_at = self._clock.now() if active else None
        self._count_term(active=active)
        if self._election is not None:
            self._log.info("leading" if active else "standing by")
        for namespace in config_maps.namespaces.values():
            namespace.rematch()
        for managed in config_maps.policies():
            managed.role_changed()

    def _count_term(self, *, active: bool) -> None:
        """The totals of cost take up where the last leader's left off."""
        now = self._clock.now() + self._clock.wall_offset()
        renewed = self._election and self._election.predecessor_renewed
        since = max(min(renewed.timestamp(), now), now - LONGEST_CATCH_UP) if renewed else now
        self._metrics.meters.begin(max(since, self._counted_until) if active else None)
        self._counted_until = now

    async def _leave_no_gate(self, strays: StrayGates) -> None:
        """Unless another replica takes over, the Jobs that we were holding back run on by themselves."""
        if not self._was_leading or not strays.labelled_and_held():
            return
        if self._election is None or not await self._election.is_taken_over(_SUCCESSOR_WITHIN):
            await strays.let_go_of_all()

    def _stand_down(self) -> None:
        self._was_leading = self._role.active and self._failure is None
        self._role.stopping = True
        self._review_role()

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._ended.set()

    def _complain(self, source: str, error: KubeError) -> None:
        self._metrics.errors.labels(source).inc()
        last, at = self._complaints.get(source, ("", 0.0))
        if last != str(error) or self._clock.now() - at > _COMPLAIN_AGAIN_AFTER:
            self._complaints[source] = (str(error), self._clock.now())
            self._log.warning(f"{source} failed", error=str(error))

    def is_leader(self) -> bool:
        if self._election is None:
            return not self._settings.leader_elect
        return self._election.is_leader()

    def why_unhealthy(self) -> str | None:
        """Only what a restart could mend. A round of queries ends, at its timeout, in any outage."""
        stalled, patience = self._work.stalled_for(), self._settings.stuck_after
        if stalled > patience:
            return f"no decision for {stalled:.0f}s, with some due"
        if self._config_maps is None or self._services is None:
            return None
        patience += self._services.reloader.longest_timeout()
        for managed in self._config_maps.policies():
            if (overdue := managed.overdue_by()) > patience:
                name = f"{managed.namespace}/{managed.versions.name}"
                return f"policy {name} has not read its queue for {overdue:.0f}s beyond its interval"
        return None

    def why_not_ready(self) -> str | None:
        if self._config_maps is None or self._ended.is_set():
            return "starting or stopping"
        if self._informed.is_set():
            return None
        error = next((each.error for each in self._config_maps.informers if each.error), "waiting")
        return f"policies not listed yet: {error}"

    def config(self) -> ConfigReport:
        return ConfigReport() if self._services is None else self._services.reloader.report()

    def targets(self) -> Sequence[TargetReport]:
        if self._config_maps is None or not self.is_leader():
            return []
        return [report for each in self._config_maps.namespaces.values() for report in each.reports()]

    def policies(self) -> Sequence[PolicyReport]:
        if self._config_maps is None or not self.is_leader():
            return []
        return [managed.report() for managed in self._config_maps.policies()]

    def budgets(self) -> Sequence[BudgetReport]:
        if self._budgets is None or not self.is_leader():
            return []
        return [budget.report() for budget in self._budgets.configured()]
