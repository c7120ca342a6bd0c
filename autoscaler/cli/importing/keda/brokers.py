"""A trigger that asks a broker, as queries of that broker's exporter."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from autoscaler.cli.importing.keda.trigger import Trigger
from autoscaler.cli.importing.queries import fill
from autoscaler.cli.importing.servers import Server
from autoscaler.cli.importing.translation import ImportedQueue

_TLS = "tls enableTLS unsafeSsl ca cert key keyPassword"
_HOST = re.compile(r"(?:[\w+]+://)?([-\w.]+|\[[0-9a-f:]+\])(?::([0-9]+))?(?:/.*)?")
# A broker is the same one on each of its usual ports.
_USUAL_PORTS = {"80", "443", "5671", "5672", "15671", "15672", "6379", "8222", "9092"}
NAMED_BY_LABELS = Server("", is_address=False)  # Its queries already tell it from any other.


@dataclass(slots=True)
class Draft:
    """One trigger's queue, before the holes in its queries are filled."""

    queries: dict[str, str]
    name: str  # The key that names it.
    target: str
    may_vanish: bool
    values: dict[str, str] = field(default_factory=dict)  # For holes, in place of the trigger's own keys.
    server: Server | None = None  # For a broker that is not known by its address.

    def write(self, mark: str, text: str) -> None:
        self.queries = {name: query.replace(mark, text) for name, query in self.queries.items()}


@dataclass(frozen=True, slots=True, kw_only=True)
class Broker:
    """A type of trigger. Several keys are written with spaces between them."""

    exporter: str
    job: str  # The exporter's scrape job.
    queries: dict[str, str]  # The fields of `queue`, with holes for `queries.fill`, and `$labels`.
    labels: str = ""  # `job=<job?>` is filled only to tell servers apart, and `job=<job>` always.
    name: str
    target: str  # The keys for the items a worker. A later one overrides an earlier.
    default_target: float | None
    activation: str = ""
    default_activation: float = 0
    address: str = ""  # The keys that say which broker it is.
    connection: str = ""  # The others that say how to reach it.
    may_vanish: bool = False
    note: str = ""
    # Options as `Trigger.turned_on` takes them: why one has no query, or what happens without it.
    no_query_with: dict[str, str] = field(default_factory=dict)
    without: dict[str, str] = field(default_factory=dict)
    refine: Callable[[Trigger, Draft], None] | None = None  # For options that change the queries.

    def queue(self, trigger: Trigger) -> ImportedQueue:
        metadata = trigger.metadata
        for _, since in trigger.turned_on(self.no_query_with):
            raise trigger.fields.no_query(since)
        for key, outcome in trigger.turned_on(self.without):
            trigger.note(f"has no equivalent, so {outcome}", key)
        draft = Draft(dict(self.queries), self.name, self.target, self.may_vanish)
        if self.refine is not None:
            self.refine(trigger, draft)
        server = draft.server or self._server(trigger)
        job = trigger.to.servers.own_job(self.job, server, self._filled(trigger, draft, "")["depth"])
        self._advise(trigger, server, job)
        given = [key for key in draft.target.split() if metadata.take(key)] or draft.target.split()
        default = self.default_target or (1 if trigger.in_formula else None)
        return ImportedQueue(
            draft.values.get(draft.name) or trigger.required(draft.name),
            self._filled(trigger, draft, job),
            metadata.number(given[-1], default),
            metadata.number(self.activation, self.default_activation),
            may_vanish=draft.may_vanish,
        )

    def _filled(self, trigger: Trigger, draft: Draft, own_job: str) -> dict[str, str]:
        def value(key: str, is_optional: bool) -> str:
            if key == "job":
                return own_job or ("" if is_optional else self.job)
            if key in draft.values:
                return draft.values[key]
            return trigger.setting(key) if is_optional else trigger.required(key)

        return {
            name: fill(text.replace("$labels", self.labels), value) for name, text in draft.queries.items()
        }

    def _server(self, trigger: Trigger) -> Server:
        original, keys = trigger.to.original, self.address.split()
        within = f".{original.namespace}" if original.namespace else ""
        ports = (trigger.address("port") or trigger.address("ports")) if "port" in keys else ""
        for key in (key for key in keys if not key.startswith("port")):
            places = filter(
                None, (_HOST.fullmatch(each.strip().lower()) for each in trigger.address(key).split(","))
            )
            if hosts := {_host(place[1], place[2] or ports.partition(",")[0], within) for place in places}:
                group = trigger.address("sentinelMaster") if "sentinelMaster" in self.connection else ""
                return Server(",".join(sorted(hosts)) + (f"/{group}" if group else ""), is_address=True)
        for key in (*keys, "connection", "credentials", "organizationURL"):
            if variable := trigger.metadata.text(f"{key}FromEnv", ""):
                return Server(f"{original.name}{within}", False, f"the broker in {variable} of {original}")
        if "authenticationRef" in trigger.fields:
            reference = trigger.fields.child("authenticationRef")
            kind, name = reference.text("kind", "TriggerAuthentication"), reference.text("name")
            name += "" if kind.startswith("Cluster") else within
            return Server(name, False, f"the broker of {kind} {name}")
        return Server(f"{original.name}{within}", False, f"the broker of {original}")

    def _advise(self, trigger: Trigger, server: Server, own_job: str) -> None:
        keys = f"{self.address} {self.connection} {_TLS}".split()
        unused = trigger.metadata.take(*keys, *(f"{key}FromEnv" for key in keys))
        if unused := unused + trigger.fields.take("authenticationRef"):
            trigger.note(f"not copied, since only the exporter talks to the broker: {', '.join(unused)}")
        if own_job:
            trigger.note(
                f'the input names several brokers, so the queries select job="{own_job}"; scrape '
                f"{server.holder or server.name} under that name, or fill in the name that its job has"
            )
        if self.note:
            trigger.note(self.note)
        trigger.to.prerequisites += (
            f"The source named default must scrape {self.exporter}.",
            "A query finds its queue by name. If that source also scrapes a broker that is not in this "
            "input, add a label that tells the two apart.",
        )


def _host(name: str, port: str, within: str) -> str:
    """The same for each way to write a Service's name."""
    name = re.sub(r"\.svc(\..*)?$", "", name) if "." in name else name + within
    return name if not port or port in _USUAL_PORTS else f"{name}:{port}"
