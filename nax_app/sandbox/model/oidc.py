"""The keys with which Actions signs its jobs' identity tokens."""

from collections.abc import Mapping
from typing import Any

import jwt
from jwt.algorithms import RSAAlgorithm

from nax_app.sandbox.keys import rsa_key


class OidcKeys:
    def __init__(self) -> None:
        self._rotations = 0
        self._published = ["oidc-0"]

    def rotate(self, keep_old: bool) -> None:
        self._rotations += 1
        self._published = [*(self._published if keep_old else ()), f"oidc-{self._rotations}"]

    def sign(self, claims: Mapping[str, object]) -> str:
        key_id = self._published[-1]
        return jwt.encode(dict(claims), rsa_key(key_id), "RS256", headers={"kid": key_id})

    def jwks(self) -> dict[str, Any]:
        return {"keys": [_public_jwk(key_id) for key_id in self._published]}


def _public_jwk(key_id: str) -> dict[str, str]:
    numbers = RSAAlgorithm.to_jwk(rsa_key(key_id).public_key(), as_dict=True)
    return {"kty": "RSA", "alg": "RS256", "use": "sig", "kid": key_id, "n": numbers["n"], "e": numbers["e"]}
