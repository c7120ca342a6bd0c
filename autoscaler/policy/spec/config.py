"""The operator's config: Prometheus sources with their credentials, and shared budgets."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from autoscaler.policy.annotations import Pause, read_pause
from autoscaler.policy.fields import common as f
from autoscaler.policy.fields import config as c
from autoscaler.policy.fields.common import Section
from autoscaler.policy.problems import FieldError, Problem, did_you_mean
from autoscaler.policy.spec.logins import Azure, Google, OAuth2, SigV4
from autoscaler.policy.spec.policy import Policy
from autoscaler.policy.spec.sections import BudgetClaim


class BasicAuth(Section):
    """A user and a password for HTTP basic authentication."""

    username: c.Secret = Field(repr=False, description="The user's name.")
    password: c.Secret | None = Field(default=None, repr=False, description="Only if this file is a Secret.")
    password_file: c.File | None = Field(default=None, description="A file that holds the password.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.password is None) == (self.password_file is None):
            raise FieldError("needs exactly one of password and passwordFile")
        return self


class Tls(Section):
    """The certificates for talking to a source."""

    ca_file: c.File | None = Field(default=None, description="Trust these authorities, not the public ones.")
    cert_file: c.File | None = Field(default=None, description="A client certificate.")
    key_file: c.File | None = Field(default=None, description="Its key, unless certFile holds that too.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.key_file and not self.cert_file:
            raise FieldError("has no certificate", "add certFile", field="keyFile")
        return self


class SourceConfig(Section):
    """A Prometheus server, and the namespaces that may use it."""

    url: c.Url = Field(repr=False, description="The base URL, with any path prefix.")
    bearer_token_file: c.File | None = Field(default=None, description="A file that holds a token.")
    basic_auth: BasicAuth | None = Field(default=None, description="HTTP basic authentication.")
    sigv4: SigV4 | None = Field(default=None, alias="sigv4", description="Sign requests for AWS.")
    oauth2: OAuth2 | None = Field(default=None, alias="oauth2", description="Get tokens as an OAuth2 client.")
    google: Google | None = Field(default=None, description="Get tokens as a Google workload identity.")
    azure: Azure | None = Field(default=None, description="Get tokens as an Azure workload identity.")
    tls: Tls = Field(default_factory=Tls, description="A custom authority, and a client certificate.")
    headers: c.Headers = Field(default=(), repr=False, description="Headers sent with every request.")
    params: c.Params = Field(default=(), repr=False, description="URL parameters sent with every request.")
    proxy_url: c.Url | None = Field(default=None, repr=False, description="An HTTP proxy to go through.")
    timeout: f.PositiveDuration = Field(default=10.0, description="The longest a query may take.")
    max_response_bytes: c.Size = Field(default=16 * 1024 * 1024, description="A larger answer is no data.")
    max_series: f.PositiveCount = Field(default=50_000, description="An answer with more is no data.")
    namespaces: c.Namespaces = Field(default=("*",), description="Those whose policies may use it.")

    def allows(self, namespace: str) -> bool:
        return any(fnmatchcase(namespace, pattern) for pattern in self.namespaces)

    def connection(self) -> dict[str, Any]:
        """The keyword arguments of `autoscaler.prometheus.Source`. They hold secrets."""
        logins = {"sigv4": self.sigv4, "oauth2": self.oauth2, "google": self.google, "azure": self.azure}
        arguments = (
            self.model_dump(exclude={"basic_auth", "tls", "namespaces", *logins}) | self.tls.model_dump()
        )
        if self.basic_auth:
            arguments |= self.basic_auth.model_dump()
        for name, login in logins.items():
            arguments |= {f"{name}_{field}": value for field, value in login or ()}
        return arguments

    @model_validator(mode="before")
    @classmethod
    def _read_blanks(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        # Commenting out the list's last entry must not open the source to everyone.
        if data.get("namespaces", ()) is None:
            raise FieldError("is empty", 'write [] for none, or ["*"] for all', field="namespaces")
        # These need no setting, so `google:` alone asks for one.
        return data | {key: {} for key in ("google", "azure") if data.get(key, ()) is None}

    @model_validator(mode="after")
    def _check(self) -> Self:
        ways = {
            "bearerTokenFile": self.bearer_token_file,
            "basicAuth": self.basic_auth,
            "sigv4": self.sigv4,
            "oauth2": self.oauth2,
            "google": self.google,
            "azure": self.azure,
            "headers": any(name.lower() == "authorization" for name, _ in self.headers),
            "url": "@" in self.url.split("/")[2],
        }
        given = [name for name, way in ways.items() if way]
        if len(given) > 1:
            raise FieldError(f"sets Authorization, and so does {given[0]}", "keep one", field=given[1])
        if (self.tls.ca_file or self.tls.cert_file) and not self.url.lower().startswith("https:"):
            raise FieldError("has no effect on an http:// URL", "use https://", field="tls")
        return self


class Grant(Section):
    """What a namespace may claim of a budget."""

    max_priority: f.Integer = Field(default=0, description="The highest budget.priority it may claim.")
    max_weight: f.Positive = Field(default=1.0, description="The highest budget.weight it may claim.")
    limit: c.Amount | None = Field(
        default=None, description="The most units that it can be given, or charged against others."
    )


class BudgetConfig(Section):
    """A limit that several policies share."""

    limit: c.Amount = Field(description="The units that all its workers may take together.")
    namespaces: Annotated[dict[c.NamespacePattern, Grant], BeforeValidator(c.read_grants)] = Field(
        description="Those whose policies may join, and what each may claim."
    )

    def grant(self, namespace: str) -> Grant | None:
        """What a namespace may claim: by its own entry, else by the longest pattern that matches."""
        patterns = [pattern for pattern in self.namespaces if fnmatchcase(namespace, pattern)]
        if not patterns:
            return None
        return self.namespaces[max(patterns, key=lambda pattern: (pattern == namespace, len(pattern)))]


class OperatorConfig(Section):
    """What the operator of batch-autoscaler offers to policies."""

    version: f.Version = Field(default=1, description="Format version.")
    paused: Annotated[Pause, BeforeValidator(read_pause), f.schema("boolean", "string")] = Field(
        default=False, description="Pauses every target: true, down or up."
    )
    sources: dict[f.Name, SourceConfig] = Field(default_factory=dict, description="Prometheus servers.")
    budgets: dict[f.Name, BudgetConfig] = Field(
        default_factory=dict, description="Limits shared by policies."
    )

    def refusals(self, policy: Policy, namespace: str | None, *, has_default: bool = False) -> list[Problem]:
        """Why this config does not let a policy run. `has_default`: --prometheus-url is given too."""
        problems = []
        for field, queue in policy.queue_fields().items():
            name = queue.source
            source = self.sources.get(name)
            if source is None and not (has_default and name == "default"):
                hint = "give --prometheus-url" if name == "default" else did_you_mean(name, self.sources)
                message = f"the operator's config has no source {name}"
                problems.append(Problem(message, field=f"{field}.source", suggestion=hint))
            elif source is not None and namespace is not None and not source.allows(namespace):
                problems.append(_not_allowed(f"{field}.source", namespace, f"sources.{name}"))
        if policy.budget is not None:
            problems += self.budget_refusals(policy.budget, namespace)
        return problems

    def budget_refusals(self, claim: BudgetClaim, namespace: str | None) -> Iterator[Problem]:
        budget = self.budgets.get(claim.name)
        if budget is None:
            hint = did_you_mean(claim.name, self.budgets)
            yield Problem(
                f"the operator's config has no budget {claim.name}", field="budget.name", suggestion=hint
            )
            return
        if 0 < budget.limit < claim.cost:
            yield Problem(
                f"one worker costs more than the whole budget ({budget.limit:g})", field="budget.cost"
            )
        if namespace is None:
            return
        grant = budget.grant(namespace)
        if grant is None:
            yield _not_allowed("budget.name", namespace, f"budgets.{claim.name}")
            return
        if grant.limit is not None and 0 < grant.limit < claim.cost <= budget.limit:
            message = f"one worker costs more than namespace {namespace} may take ({grant.limit:g})"
            yield Problem(message, field="budget.cost")
        for field, claimed, highest in (
            ("budget.priority", claim.priority, grant.max_priority),
            ("budget.priorityWhenAtRisk", claim.raised_priority, grant.max_priority),
            ("budget.weight", claim.weight, grant.max_weight),
        ):
            if claimed is not None and claimed > highest:
                message = f"{claimed:g} is more than namespace {namespace} may claim"
                yield Problem(message, field=field, suggestion=f"use at most {highest:g}")


def _not_allowed(field: str, namespace: str, entry: str) -> Problem:
    hint = f"ask the operator to add it to {entry}.namespaces"
    return Problem(f"namespace {namespace} may not use it", field=field, suggestion=hint)
