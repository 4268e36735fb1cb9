"""Reaching Temporal as Temporal Cloud demands: over TLS, with a client certificate or an API key."""

import datetime
import ipaddress
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from perdure.runtime.settings import Settings
from perdure.spec.errors import Unavailable
from perdure.testing import serve
from perdure.workers.client import connect, secured
from tests.support import DESK


def certificate(folder, name, issuer=None):
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    builder = x509.CertificateBuilder(
        issuer[1] if issuer else subject, subject, key.public_key(), 1, now - day, now + day
    )
    builder = builder.add_extension(x509.BasicConstraints(issuer is None, None), True)
    builder = builder.add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
    )
    pem = serialization.Encoding.PEM
    (folder / f"{name}.pem").write_bytes(builder.sign(issuer[0] if issuer else key, hashes.SHA256()).public_bytes(pem))
    (folder / f"{name}.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return key, subject


class Gateway(grpc.GenericRpcHandler):
    """Passes calls that carry the key on to the real server."""

    def __init__(self, address):
        self._channel = grpc.insecure_channel(address)

    def service(self, details):
        def forward(request, context):
            if dict(details.invocation_metadata).get("authorization") != "Bearer cloud-key":
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "wrong key")
            try:
                return self._channel.unary_unary(details.method)(request, timeout=min(context.time_remaining(), 70))
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())

        return grpc.unary_unary_rpc_method_handler(forward)


async def test_a_turn_runs_through_a_gateway_that_demands_both(temporal, model, tmp_path):
    authority = certificate(tmp_path, "ca")
    for name in ("server", "client"):
        certificate(tmp_path, name, authority)
    own, trusted = (
        [(tmp_path / f"server.{end}").read_bytes() for end in ("key", "pem")],
        (tmp_path / "ca.pem").read_bytes(),
    )
    server = grpc.server(ThreadPoolExecutor(100), [gateway := Gateway(temporal.address)])
    address = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', grpc.ssl_server_credentials([own], trusted, True))}"
    server.start()
    files = {"ca": "ca.pem", "cert": "client.pem", "key": "client.key"}
    options = {f"temporal_tls_{name}": tmp_path / file for name, file in files.items()} | {
        "temporal_api_key": "cloud-key"
    }
    try:
        for wrong in ({"temporal_api_key": "other"}, {"temporal_tls_cert": None, "temporal_tls_key": None}):
            with pytest.raises(Unavailable, match="Check the TLS files and the key"):
                await connect(address, "default", 0, **secured(Settings(**options | wrong)))
        model.script("Hello.")
        with serve(DESK, model, temporal_address=address, **options) as desk:
            assert desk.say("c", "hi")["reply"]["content"] == "Hello." and desk.http.get("/healthz").is_success
            gateway._channel.close()  # Ends the long polls, which this gateway cannot cancel.
    finally:
        server.stop(0)
