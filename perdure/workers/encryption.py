"""Encrypting everything that Perdure puts in a Temporal payload."""

import os
from collections.abc import Sequence
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

from perdure.spec.errors import Invalid

ENCODING = b"binary/encrypted"
NONCE = 12
TAG = 16


class Encryption(PayloadCodec):
    """The first secret encrypts. All of them decrypt, under either cipher, and so does a payload that is plain."""

    def __init__(self, secrets: Sequence[str], cipher: str) -> None:
        self._keys: dict[tuple[bytes, bytes], Any] = {}
        for secret in reversed(secrets):
            # A slow derivation, since the secret may be a phrase and the key's id is public.
            material = Scrypt(b"perdure payloads", 56, 2**14, 8, 1).derive(secret.encode())
            self._id = material[48:].hex().encode()
            self._keys[self._id, b"aes-gcm"] = algorithms.AES(material[:32])
            self._keys[self._id, b"sm4-gcm"] = algorithms.SM4(material[32:48])
        self._cipher = cipher.encode()

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._seal(payload) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._open(p) if p.metadata.get("encoding") == ENCODING else p for p in payloads]

    def _seal(self, payload: Payload) -> Payload:
        sealer = Cipher(self._keys[self._id, self._cipher], modes.GCM(nonce := os.urandom(NONCE))).encryptor()
        data = nonce + sealer.update(payload.SerializeToString()) + sealer.finalize() + sealer.tag
        return Payload(
            metadata={"encoding": ENCODING, "encryption-key-id": self._id, "cipher": self._cipher}, data=data
        )

    def _open(self, payload: Payload) -> Payload:
        data = payload.data
        key = self._keys.get((payload.metadata["encryption-key-id"], payload.metadata["cipher"]))
        if key is None:
            raise Invalid([("payload", "was encrypted with a key that PERDURE_ENCRYPTION_KEY does not list")])
        try:
            opener = Cipher(key, modes.GCM(data[:NONCE], data[-TAG:])).decryptor()
            return Payload.FromString(opener.update(data[NONCE:-TAG]) + opener.finalize())
        except (InvalidTag, ValueError):
            raise Invalid([("payload", "was altered after it was encrypted")]) from None
