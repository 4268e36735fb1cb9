"""A Weaviate that tests start and kill. Some of its ports listen everywhere, so give it a network of its own."""

import os
import subprocess
from contextlib import suppress

import httpx2
import pytest

from perdure.testing import until
from perdure.workers.temporal_server import free_port

PROGRAM = os.environ.get("PERDURE_TEST_WEAVIATE_PROGRAM")
needs_program = pytest.mark.skipif(not PROGRAM, reason="PERDURE_TEST_WEAVIATE_PROGRAM names no server program")


class Weaviate:
    def __init__(self, folder):
        ports = (
            "GRPC_PORT",
            "RAFT_PORT",
            "RAFT_INTERNAL_RPC_PORT",
            "CLUSTER_GOSSIP_BIND_PORT",
            "CLUSTER_DATA_BIND_PORT",
        )
        self._port, self._environment = free_port(), {name: str(free_port()) for name in ports}
        self._environment |= {
            "PERSISTENCE_DATA_PATH": str(folder),
            "CLUSTER_HOSTNAME": "node1",
            "CLUSTER_ADVERTISE_ADDR": "127.0.0.1",
            "DISABLE_TELEMETRY": "true",
            "GO_PROFILING_DISABLE": "true",
            "LOG_LEVEL": "error",
            "AUTHENTICATION_APIKEY_ENABLED": "true",
            "AUTHENTICATION_APIKEY_ALLOWED_KEYS": "secret",
            "AUTHENTICATION_APIKEY_USERS": "tests",
        }
        url, grpc_url = f"http://127.0.0.1:{self._port}", f"127.0.0.1:{self._environment['GRPC_PORT']}"
        self.settings = {"weaviate_url": url, "weaviate_grpc_url": grpc_url, "weaviate_api_key": "secret"}

    def is_ready(self):
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{self.settings['weaviate_url']}/v1/.well-known/ready").is_success

    def start(self):
        command = [PROGRAM, "--host", "127.0.0.1", "--port", str(self._port), "--scheme", "http"]
        self._process = subprocess.Popen(command, env=self._environment)
        until(self.is_ready, 90)

    def kill(self):
        self._process.kill()
        self._process.wait()
