"""Naming the Prometheus servers that the triggers used. A policy holds no URL."""

import re

from autoscaler.cli.importing.names import unique_name
from autoscaler.cli.importing.translation import PrometheusAccess, Translation


def name_sources(translations: list[Translation]) -> None:
    """One server is the source `default`. Several are named after their hosts."""
    used = dict.fromkeys(queue.access for to in translations for queue in to.queues if queue.access)
    taken = {"default"}
    names = {access: unique_name(_host(access), taken) if len(used) > 1 else "default" for access in used}
    for to in translations:
        for queue in to.queues:
            if (access := queue.access) is None:
                continue
            name = names[access]
            if name != "default":
                queue.queries["source"] = name
            if name == "default" and not access.needs:
                advice = f"The controller's --prometheus-url, the source named default, must be {access.url}"
            else:
                needs = f", and {', '.join(access.needs)}" if access.needs else ""
                advice = f"The operator's config needs sources.{name}, with url {access.url}{needs}"
            to.prerequisites.append(f"{advice}.")


def _host(access: PrometheusAccess) -> str:
    host = re.split("[:/]", access.url.rpartition("://")[2])[0]
    return host.partition(".svc")[0]
