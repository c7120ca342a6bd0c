"""The ways for a source to log in through a cloud or an issuer of tokens."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from autoscaler.policy.fields import common as f
from autoscaler.policy.fields import config as c
from autoscaler.policy.fields.common import Section
from autoscaler.policy.problems import FieldError

_read_role = f.matching(
    r"arn:[-a-z]+:iam::[0-9]{12}:role/[!-~]{1,576}",
    "a role's ARN",
    "write it as arn:aws:iam::111122223333:role/NAME",
)


class SigV4(Section):
    """How to sign requests for AWS."""

    region: f.Name = Field(description="The AWS region.")
    service: f.Name = Field(default="aps", description="The service to sign for.")
    role_arn: Annotated[str, BeforeValidator(_read_role)] | None = Field(
        default=None, description="A role to assume, with the pod's own credentials."
    )
    external_id: f.Text | None = Field(
        default=None, repr=False, description="The external ID, if that role asks for one."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.external_id and not self.role_arn:
            raise FieldError("has no role to go with", "add roleArn", field="externalId")
        return self


class OAuth2(Section):
    """A client that gets its tokens by OAuth2's client credentials grant."""

    token_url: c.Url = Field(repr=False, description="The issuer's token endpoint.")
    client_id: f.Text = Field(description="The client's ID.")
    client_secret: c.Secret | None = Field(
        default=None, repr=False, description="Only if this file is a Secret."
    )
    client_secret_file: c.File | None = Field(default=None, description="A file that holds the secret.")
    secret_in_form: f.Flag = Field(
        default=False, description="Send the ID and secret in the form, not a header."
    )
    scopes: c.Scopes = Field(default=(), description="The scopes to ask for.")
    params: c.TokenParams = Field(default=(), repr=False, description="More form fields, such as audience.")
    ca_file: c.File | None = Field(default=None, description="The authorities to trust for tokenUrl.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.client_secret is None) == (self.client_secret_file is None):
            raise FieldError("needs exactly one of clientSecret and clientSecretFile")
        if "@" in self.token_url.split("/")[2]:
            raise FieldError("holds a user", "use clientId and clientSecretFile", field="tokenUrl")
        if self.ca_file and not self.token_url.lower().startswith("https:"):
            raise FieldError("has no effect on an http:// URL", "use https://", field="caFile")
        return self


class Google(Section):
    """Google's application default credentials: on GKE, the pod's workload identity."""

    scope: f.Text = Field(
        default="https://www.googleapis.com/auth/monitoring.read", description="The scope to ask for."
    )


class Azure(Section):
    """The pod's Microsoft Entra workload identity."""

    scope: f.Text = Field(
        default="https://prometheus.monitor.azure.com/.default", description="The scope to ask for."
    )
    client_id: f.Name | None = Field(default=None, description="Default: $AZURE_CLIENT_ID.")
    tenant_id: f.Name | None = Field(default=None, description="Default: $AZURE_TENANT_ID.")
