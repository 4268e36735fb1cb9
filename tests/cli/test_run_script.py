"""`./run`, with a `uv` that only records how it was called."""

import os
import shutil
import subprocess
import sys

from tests.support import CLEAN_ENVIRONMENT, ROOT

UV = """#!/bin/sh
echo "$UV_INDEX_URL $UV_EXTRA_INDEX_URL $UV_HTTP_TIMEOUT $*" >>calls
printf '#!/bin/sh\\necho "$UV_INDEX_URL$*"' >.venv/bin/perdure
chmod +x .venv/bin/perdure
"""
PIP_CONF = """
[global]
index-url = http://127.0.0.1/global
timeout = 5
[install]
index-url = http://127.0.0.1/install
extra-index-url = http://127.0.0.1/extra
"""


def test_it_installs_once_for_each_extra_from_the_index_that_pip_uses(tmp_path):
    clone = tmp_path / "my clone"
    clone.mkdir()
    for name in ("run", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, clone)
    (tmp_path / "pip.conf").write_text(PIP_CONF)
    (tmp_path / "uv").write_text(UV)
    (tmp_path / "uv").chmod(0o755)
    environment = {name: value for name, value in CLEAN_ENVIRONMENT.items() if not name.startswith(("PIP_", "UV_"))}
    environment |= {
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "PYTHON": sys.executable,
        "PIP_CONFIG_FILE": str(tmp_path / "pip.conf"),
        "PIP_DEFAULT_TIMEOUT": "77",
    }

    def run(**variables):
        return subprocess.check_output([clone / "run", "check"], env=environment | variables, text=True)

    assert run() == run() == "check\n"
    run(PERDURE_DEVICE="cuda", UV_INDEX_URL="http://127.0.0.1/own")
    plain, with_device = (line.split() for line in (clone / "calls").read_text().splitlines())
    assert plain[:3] == ["http://127.0.0.1/install", "http://127.0.0.1/extra", "77"] and plain[-1] == "."
    assert with_device[0] == "http://127.0.0.1/own" and with_device[-1] == ".[torch]"
