"""A fake for tests of whatever drives a `Resizer`. tests/kube/test_resizer.py holds it to the contract."""

from dataclasses import replace

from autoscaler.kube import Conflict, NotFound, Priority, Size, WriteRefused
from autoscaler.kube.resizing.resizer import check_resize


class MemoryResizer:
    """A `Resizer` that keeps its sizes in memory."""

    def __init__(self):
        self._sizes = {}
        self._version = 0

    def add(self, target, replicas, selector=None):
        version = self._next_version()
        size = Size(replicas, version, target.uid or f"uid-{version}", selector)
        self._sizes[replace(target, uid="")] = size
        return size

    async def read(self, target, *, priority=Priority.NORMAL):
        size = self._sizes.get(replace(target, uid=""))
        if size is None:
            raise NotFound(f"{target.resource} {target.name!r} not found", status=404)
        return size

    async def resize(self, target, replicas, *, resource_version, priority=Priority.NORMAL, guard=None):
        check_resize(replicas, resource_version)
        if guard is not None and not guard():
            raise WriteRefused(f"resizing {target.resource} {target.name!r} is no longer allowed")
        size = await self.read(target)
        if size.resource_version != resource_version:
            raise Conflict(f"{target.resource} {target.name!r} has been modified", status=409)
        if size.replicas != replicas:
            size = replace(size, replicas=replicas, resource_version=self._next_version())
            self._sizes[replace(target, uid="")] = size
        return size

    def _next_version(self):
        self._version += 1
        return str(self._version)
