"""A kubeconfig's legacy `auth-provider: {name: oidc}`.

Its refresh token is never used. Most providers honour one only once, so spending it would log kubectl out.
"""

import asyncio
import base64
import json
import time
from collections.abc import Sequence
from pathlib import Path

from autoscaler.kube.auth.identity import TOKEN_FILE_SECONDS, Proof, ProofSource, bearer
from autoscaler.kube.auth.kubeconfig import read_context
from autoscaler.kube.errors import CredentialsError

_REMEDY = "run `kubectl version` to renew it, or switch to an exec plugin such as kubelogin"


def id_token(paths: Sequence[Path], context: str) -> ProofSource:
    """The token that kubectl last saved."""

    async def read() -> Proof:
        user = (await asyncio.to_thread(read_context, paths, context)).user
        try:
            token = str(user["auth-provider"]["config"]["id-token"])
            claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
            left = float(claims["exp"]) - time.time()
        except (LookupError, TypeError, ValueError):
            raise CredentialsError(f"the kubeconfig's oidc user has no usable id-token: {_REMEDY}") from None
        if left <= 0:
            raise CredentialsError(f"the kubeconfig's oidc id-token has expired: {_REMEDY}")
        return Proof(bearer(token), lifetime=min(left, TOKEN_FILE_SECONDS))

    return read
