"""Reading one namespace's ConfigMaps in its own turns, a policy at a time, and within its quota."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from autoscaler.controller.runtime.work_queue import WorkQueue
from autoscaler.kube import ConfigMap, ObjectRef
from autoscaler.policy import Parsed, Problem
from autoscaler.policy.parser import parse_one_by_one
from autoscaler.policy.quota import Volume, config_map_excess, entries_in, namespace_excess, unread_volume


@dataclass(slots=True)
class Revision:
    """A ConfigMap's content on its way in. One without `unread` has been read, refused or deleted."""

    ref: ObjectRef
    created_at: float = 0.0
    unread: Iterator[Parsed] | None = None
    policies: dict[str, Parsed] = field(default_factory=dict)
    entries: int = 0
    refusal: Problem | None = None
    deleted: bool = False

    def refuse(self, problem: Problem) -> None:
        self.unread, self.policies, self.refusal = None, {}, problem


class Intake:
    """The ConfigMaps of one namespace that wait to be read. Meanwhile none of its policies decides."""

    def __init__(
        self,
        work: WorkQueue,
        namespace: str,
        take: Callable[[Revision], int],
        caught_up: Callable[[str], None],
    ) -> None:
        """`take` puts a revision to work, and returns the entries in its policies that are now in force."""
        self._work = work
        self._namespace = namespace
        self._take = take
        self._caught_up = caught_up
        self._waiting: dict[str, Revision] = {}  # By UID, oldest first.
        # By name: after a relist, a ConfigMap's successor comes before its deletion.
        self._volumes: dict[str, tuple[str, Volume]] = {}
        self._total = Volume()

    def changed(self, ref: ObjectRef, config_map: ConfigMap) -> None:
        metadata, volume = config_map.metadata, unread_volume(config_map.data)
        revision = Revision(
            ref, metadata.creation_timestamp.timestamp() if metadata.creation_timestamp else 0.0
        )
        revision.refusal = config_map_excess(volume.policies) or namespace_excess(
            self._total.plus(self._volume_of(ref), -1).plus(volume)
        )
        if revision.refusal is None:
            self._book(ref, volume._replace(entries=self._volume_of(ref).entries))
            revision.unread = parse_one_by_one(metadata.name, config_map.data)
        self._add(revision)

    def deleted(self, ref: ObjectRef) -> None:
        if ref.name in self._volumes and self._volumes[ref.name][0] == ref.uid:
            self._total = self._total.plus(self._volumes.pop(ref.name)[1], -1)
        self._add(Revision(ref, deleted=True))

    def _add(self, revision: Revision) -> None:
        self._waiting[revision.ref.uid] = revision
        self._work.hold(self._namespace)
        self._work.submit(self._namespace, self._step)

    def _step(self) -> None:
        if not self._waiting:
            self._work.release(self._namespace)
            self._caught_up(self._namespace)
            return
        self._work.submit(self._namespace, self._step)
        revision = next(iter(self._waiting.values()))
        ref = revision.ref
        if revision.unread is not None:
            self._read_one(revision, revision.unread)
            return
        del self._waiting[ref.uid]
        entries = self._take(revision)
        if ref.name in self._volumes and not revision.deleted:
            self._book(ref, self._volume_of(ref)._replace(entries=entries))

    def _read_one(self, revision: Revision, unread: Iterator[Parsed]) -> None:
        try:
            parsed = next(unread, None)
        except Exception:
            revision.refuse(Problem("an internal error kept it from being read; see the controller's log"))
            raise
        if parsed is None:
            revision.unread = None
            return
        revision.policies[parsed.name] = parsed
        revision.entries += entries_in([parsed.policy])
        others = self._total.entries - self._volume_of(revision.ref).entries
        if refusal := namespace_excess(Volume(entries=others + revision.entries)):
            revision.refuse(refusal)

    def _volume_of(self, ref: ObjectRef) -> Volume:
        return self._volumes.get(ref.name, ("", Volume()))[1]

    def _book(self, ref: ObjectRef, volume: Volume) -> None:
        self._total = self._total.plus(self._volume_of(ref), -1).plus(volume)
        self._volumes[ref.name] = (ref.uid, volume)
