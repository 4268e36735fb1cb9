"""From a clone with empty caches to a serving app, for this commit and for the release.

python -m bench.first_start [--rounds N] [--only APP] [--sizes]

Each start is `./run dev` in a new clone, with a new home folder, and counts once the app has answered a request. It
needs only Python and git, and about 12 GB of disk. `--sizes` also installs this commit from a wheel and from a git URL,
with uv and with pip, and asks each install's demo a question from outside the checkout.

`./run` compiles bytecode in the background. That is not in the CPU time, and may not yet be in the size of `.venv`.
"""

import argparse
import json
import os
import resource
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "42ea3ed"
# The arguments of `dev`, and the goal as a share of the release's time.
APPS = {"hello": (["perdure/examples/hello"], 0.25), "demo": ([], 0.5)}
KEY = "first-start-key"
PATIENCE_SECONDS = 3600
# Where a tool may be told to keep a cache, other than under HOME.
CACHE_VARIABLES = ("XDG_", "PERDURE_", "HF_HOME", "HF_HUB_CACHE", "PIP_CACHE_DIR", "UV_CACHE_DIR", "RATTLER_CACHE_DIR")
# Programs that Perdure would fetch for itself.
FETCHED = ("uv", "temporal")
GIB = 1 << 30


@dataclass
class Start:
    seconds: float
    cpu_seconds: float
    installed_bytes: int
    # The install, the downloads and every cache.
    total_bytes: int


def size_of(folder):
    """As du counts it: in blocks, and a file with several links once."""
    found = (os.lstat(Path(parent, name)) for parent, folders, files in os.walk(folder) for name in folders + files)
    return sum({stat.st_ino: stat.st_blocks * 512 for stat in found}.values())


def path_without_fetched(folder):
    """A folder of links to every other program on PATH."""
    folder.mkdir()
    for directory in map(Path, os.get_exec_path()):
        for program in directory.glob("*"):
            if program.name not in FETCHED:
                with suppress(FileExistsError):
                    (folder / program.name).symlink_to(program.absolute())
    return str(folder)


@contextmanager
def new_machine():
    """An empty folder, and the environment of a user whose home it is."""
    with tempfile.TemporaryDirectory(prefix="first-start-") as name:
        home = Path(name)
        kept = {k: v for k, v in os.environ.items() if not k.startswith((*CACHE_VARIABLES, "OPENAI_", "ANTHROPIC_"))}
        path = path_without_fetched(home / "bin")
        yield home, kept | {"HOME": name, "PATH": path, "PYTHON": sys._base_executable, "PERDURE_API_KEY": KEY}


def request(url, body=None):
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    data = body and json.dumps(body).encode()
    with urllib.request.urlopen(urllib.request.Request(url, data, headers), timeout=300) as response:
        return json.load(response)


def check(app, url):
    """`hello` has no model here, so it only lists its conversations."""
    if app == "hello":
        request(f"{url}/v1/conversations")
        return
    found = request(f"{url}/v1/rag/search", {"query": "How long do I have to return something?"})["results"]
    if not found or "30 days" not in found[0]["content"]:
        raise RuntimeError(f"The demo found {found}")


def serve(command, app, folder, environment):
    """The seconds until the app has answered."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [*command, "dev", *APPS[app][0], "--port", str(port)]
    log = folder / "dev.log"
    began = time.monotonic()
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        while "is serving" not in log.read_text():
            if server.poll() is not None or time.monotonic() - began > PATIENCE_SECONDS:
                raise RuntimeError(log.read_text()[-4000:])
            time.sleep(0.2)
        check(app, url)
        return time.monotonic() - began
    finally:
        server.terminate()
        server.wait()
        # What it left running, such as the compiling of bytecode.
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)


def cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def first_start(commit, app):
    with new_machine() as (home, environment):
        clone = home / "perdure"
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, clone], check=True)
        subprocess.run(["git", "switch", "--quiet", "--detach", commit], cwd=clone, check=True)
        cpu_before = cpu_of_children()
        seconds = serve([clone / "run"], app, clone, environment)
        return Start(seconds, cpu_of_children() - cpu_before, size_of(clone / ".venv"), size_of(home))


def compare(commit, app, rounds):
    starts = {commit: [], RELEASE: []}
    for _ in range(rounds):
        for each, made in starts.items():
            made.append(first_start(each, app))
    medians = {each: statistics.median(start.seconds for start in made) for each, made in starts.items()}
    for each, made in starts.items():
        cpu = statistics.median(start.cpu_seconds for start in made)
        times = ", ".join(f"{start.seconds:.0f}" for start in made)
        sizes = f".venv {made[0].installed_bytes / GIB:.2f} GiB, {made[0].total_bytes / GIB:.2f} GiB with caches"
        print(f"{app} at {each}: {medians[each]:.0f} s ({times}), {cpu:.0f} s of CPU, {sizes}")
    print(
        f"{app}: {medians[commit] / medians[RELEASE]:.2f} of the release's time; the goal is {APPS[app][1]}", flush=True
    )


def plain_installs(commit):
    """They share their caches, since only their sizes are measured."""
    with new_machine() as (home, environment):

        def run(*command):
            subprocess.run(command, cwd=home, env=environment, stdout=subprocess.DEVNULL, check=True)

        url = f"git+{ROOT.as_uri()}@{commit}"
        tools = home / "tools/bin"
        python = home / "site/bin/python"
        run(sys._base_executable, "-m", "venv", tools.parent)
        run(tools / "pip", "install", "--quiet", "--upgrade", "pip", "uv")
        run(tools / "pip", "wheel", "--quiet", "--no-deps", url)
        installers = {
            "uv": [tools / "uv", "pip", "install", "--python", python],
            "pip": [tools / "pip", "--python", python, "install"],
        }
        for installer, command in installers.items():
            for source, requirement in {"a wheel": next(home.glob("*.whl")), "a git URL": url}.items():
                run(sys._base_executable, "-m", "venv", "--without-pip", home / "site")
                run(*command, "--quiet", requirement)
                size = size_of(home / "site")
                serve([python.with_name("perdure")], "demo", home, environment)
                print(f"{installer}, from {source}: {size / GIB:.2f} GiB, and the demo answers", flush=True)
                shutil.rmtree(home / "site")
                shutil.rmtree(home / ".perdure")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=1, help="0 leaves out the timings")
    parser.add_argument("--only", choices=APPS)
    parser.add_argument("--sizes", action="store_true")
    options = parser.parse_args()
    commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True).strip()
    if options.sizes:
        plain_installs(commit)
    if options.rounds:
        for app in [options.only] if options.only else APPS:
            compare(commit, app, options.rounds)


if __name__ == "__main__":
    main()
