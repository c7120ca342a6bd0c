"""Telling brokers of one kind apart. A series names its queue, but not the address that a trigger gave."""

from collections import Counter
from typing import NamedTuple

from autoscaler.cli.importing.names import unique_name


class Server(NamedTuple):
    """The broker that a trigger asked."""

    name: str  # Its address or, if that is not in the input, a name for whatever holds it.
    is_address: bool
    holder: str = ""  # That, in words.


class Servers:
    """The scrape job of each broker, over all the objects of one import."""

    def __init__(self) -> None:
        self._queries: dict[str, dict[Server, set[str]]] = {}
        self._jobs: dict[tuple[str, Server], str] = {}

    def own_job(self, usual_job: str, server: Server, query: str) -> str:
        """Empty until `tell_apart`, and for a server that needs none."""
        self._queries.setdefault(usual_job, {}).setdefault(server, set()).add(query)
        return self._jobs.get((usual_job, server), "")

    def tell_apart(self) -> bool:
        """Name a job for each server that is known to be one of several, or has another's query."""
        for usual, servers in self._queries.items():
            readers = Counter(query for queries in servers.values() for query in queries)
            several, taken = sum(server.is_address for server in servers) > 1, {usual}
            for server, queries in servers.items():
                if (several and server.is_address) or any(readers[query] > 1 for query in queries):
                    wanted = server.name if server.name.startswith(usual) else f"{usual}-{server.name}"
                    self._jobs[usual, server] = unique_name(wanted, taken)
        return bool(self._jobs)
