import asyncio
import json

import pytest

from autoscaler import kube
from autoscaler.kube import CachedDiscovery, Discovery, ScaleEndpoint
from tests.kube.helpers import (
    DEPLOYMENTS,
    HPAS,
    REPLICATION_CONTROLLERS,
    STATEFUL_SETS,
    custom_resource,
)
from tests.rigs import faults
from tests.support import eventually


async def test_kinds_resolve_as_in_kubectl(client):
    discovery = Discovery(client)
    for kind in ("Job", "job", "jobs", "JOBS", "jobs.batch", "job.v1.batch"):
        assert await discovery.resolve_kind(kind) == kube.JOBS
    assert await discovery.resolve_kind("deploy") == DEPLOYMENTS
    assert await discovery.resolve_kind("sts", "apps/v1") == STATEFUL_SETS
    assert await discovery.resolve_kind("rc", "v1") == REPLICATION_CONTROLLERS
    assert await discovery.resolve_kind("hpa") == HPAS
    assert not (await discovery.resolve_kind("node")).namespaced


async def test_unknown_kinds_are_named(client):
    discovery = CachedDiscovery(Discovery(client))
    for kind, version in [
        ("Jbo", None),
        ("", None),
        ("Scale", None),
        ("Job", "apps/v1"),
        ("job.no.test", None),
    ]:
        with pytest.raises(kube.UnknownKind, match=repr(kind)):
            await discovery.resolve_kind(kind, version)


async def test_a_custom_kind_in_two_groups_is_ambiguous_but_a_built_in_one_wins(client, install_crd):
    one = custom_resource()
    other, lookalike = custom_resource(one.kind), custom_resource("Job")
    for resource in (one, other, lookalike):
        await install_crd(resource, scalable=False)
    discovery = Discovery(client)
    with pytest.raises(kube.AmbiguousKind, match=one.group):
        await discovery.resolve_kind(one.kind)
    assert await discovery.resolve_kind(str(one)) == one
    assert await discovery.resolve_kind(one.kind, other.api_version) == other
    assert await discovery.resolve_kind("Job") == kube.JOBS


async def test_scale_endpoints(client):
    discovery = Discovery(client)
    endpoint = await discovery.resolve_scale("apps", "deployments")
    assert endpoint == ScaleEndpoint(DEPLOYMENTS, "autoscaling/v1")
    with pytest.raises(kube.NotScalable, match="no scale subresource"):
        await discovery.resolve_scale("batch", "jobs")
    with pytest.raises(kube.UnknownKind):
        await discovery.resolve_scale("apps", "widgets")


async def test_a_scale_of_unknown_version_is_refused(proxied, api_proxy):
    entries = [{"name": "xs", "kind": "X"}, {"name": "xs/scale", "kind": "Scale"}]
    api_proxy.inject(faults.Reply(200, json.dumps({"resources": entries}).encode()))
    with pytest.raises(kube.NotScalable, match="apps/v9 Scale"):
        await Discovery(proxied).resolve_scale("apps", "xs", "v9")


async def test_an_unavailable_group_breaks_no_other(proxied, api_proxy):
    api_proxy.inject(faults.status(503), path="^/apis/policy/")
    discovery = Discovery(proxied)
    assert (await discovery.resolve_scale("apps", "deployments")).resource == DEPLOYMENTS
    assert await discovery.resolve_kind("lease") == kube.LEASES
    with pytest.raises(kube.UnknownKind, match=r"did not answer.*policy"):
        await discovery.resolve_kind("pdb")
    with pytest.raises(kube.Transient):
        await discovery.resolve_scale("policy", "poddisruptionbudgets")


async def test_the_cache_finds_a_kind_installed_later(client, install_crd):
    resource, discovery = custom_resource(), CachedDiscovery(Discovery(client), min_refresh=0.1)

    async def resolved():
        found = await asyncio.gather(
            discovery.resolve_kind(resource.kind),
            discovery.resolve_scale(resource.group, resource.plural),
            return_exceptions=True,
        )
        return [type(each) if isinstance(each, Exception) else each for each in found]

    assert await resolved() == [kube.UnknownKind, kube.UnknownKind]
    await install_crd(resource)
    await eventually(resolved, equals=[resource, ScaleEndpoint(resource, "autoscaling/v1")])


async def test_repeated_misses_fetch_each_document_once(proxied, api_proxy):
    api_proxy.inject(faults.status(503), path="^/apis/policy/")
    discovery = CachedDiscovery(Discovery(proxied), min_refresh=600)
    misses = (discovery.resolve_kind(f"typo{number}") for number in range(30))
    assert {type(each) for each in await asyncio.gather(*misses, return_exceptions=True)} == {
        kube.UnknownKind
    }
    paths = [request.path for request in api_proxy.requests]
    assert len(paths) == len(set(paths))


async def test_a_hit_costs_nothing_until_it_is_forgotten(proxied, api_proxy):
    discovery = CachedDiscovery(Discovery(proxied), min_refresh=0)
    for _ in range(3):
        await discovery.resolve_scale("apps", "deployments", "v1")
    assert len(api_proxy.requests) == 1
    discovery.forget("apps", "deployments")
    await discovery.resolve_scale("apps", "deployments", "v1")
    assert len(api_proxy.requests) == 2
