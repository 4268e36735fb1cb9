"""The built-in sandbox: Linux namespaces by bubblewrap, and a seccomp filter."""

import asyncio
import errno
import io
import os
import shutil
import site
import sys
import sysconfig
import tarfile
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import psutil

from perdure.sandbox import SandboxJob, SandboxResult, inside
from perdure.tools.context import ToolError

MAX_THREADS = 64
MAX_PRINTED = 50_000_000
_CLONE_THREAD = 0x10000
# Other processes and shared memory would escape the memory limit. The rest reach beyond any namespace.
_DENIED = ("fork", "vfork", "memfd_create", "memfd_secret", "shmget", "msgget", "semget", "socket", "keyctl", "add_key")
_DENIED_TOO = ("request_key", "io_uring_setup", "bpf", "perf_event_open", "userfaultfd", "ptrace", "unshare", "mount")
_ENVIRONMENT = {
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # These allocators reserve far more addresses than they use.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_ARENA_MAX": "1",
}


def _unavailable(cause: str) -> ToolError:
    return ToolError("sandbox_unavailable", f"The code was not run, since it cannot be isolated here: {cause}")


def _write_filter(file: IO[bytes]) -> None:
    try:
        import pyseccomp as seccomp
    except (ImportError, RuntimeError, OSError):
        raise _unavailable("libseccomp is not installed.") from None
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    refused = seccomp.ERRNO(errno.EPERM)
    for name in (*_DENIED, *_DENIED_TOO):
        rules.add_rule(refused, name)
    rules.add_rule(refused, "clone", seccomp.Arg(0, seccomp.MASKED_EQ, _CLONE_THREAD, 0))
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")  # Its flags cannot be filtered, and libc then uses clone.
    rules.export_bpf(file)
    file.seek(0)


def _command(program: str, folder: Path, job: SandboxJob, rules: int, results: int) -> list[str]:
    """Only Python and libraries are there to be read."""
    python = os.path.realpath(sys.executable)
    packages = [p for p in site.getsitepackages() if os.path.isdir(p)]
    libraries = ["/usr/lib", "/usr/lib64", "/lib", "/lib64", "/usr/share/zoneinfo", f"{sys.base_prefix}/lib"]
    shown = dict.fromkeys([*libraries, sysconfig.get_path("stdlib"), *packages, python])
    return [
        program,
        *("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
        *("--uid", "65534", "--gid", "65534", "--hostname", "sandbox", "--seccomp", str(rules)),
        *("--size", str(job.disk_bytes), "--tmpfs", "/tmp", "--size", str(job.disk_bytes), "--tmpfs", inside.WORK),
        *(part for path in shown for part in ("--ro-bind-try", path, path)),
        *("--ro-bind", str(folder), inside.GIVEN, "--symlink", f"{inside.GIVEN}/skills", "/skills"),
        *("--dev", "/dev", "--remount-ro", "/dev", "--remount-ro", "/"),
        *(python, "-I", "-S", "-u", f"{inside.GIVEN}/inside.py", str(job.memory_bytes), str(results), *packages),
    ]


def _lay_out(folder: Path, job: SandboxJob) -> None:
    given = {"script.py": job.code.encode(), "inside.py": Path(inside.__file__).read_bytes()}
    given |= {f"files/{path}": data for path, data in job.files.items()}
    (folder / "files").mkdir()
    for path, data in (given | {f"skills/{path}": data for path, data in job.skills.items()}).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)


def _unpacked(archive: bytes, limit: int) -> dict[str, bytes]:
    """Plain files only, so a link leads nowhere."""
    files = {}
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
        for member in tar:
            if member.isreg() and not member.issparse() and (content := tar.extractfile(member)):
                files[member.name.removeprefix("./")] = content.read(limit + 1)
    return files


class _Tap:
    """Keeps the beginning of a stream, and counts all of it."""

    def __init__(self, keep: int) -> None:
        self.kept = bytearray()
        self.total = 0
        self._keep = keep

    async def drain(self, stream: asyncio.StreamReader) -> None:
        while part := await stream.read(1 << 18):
            self.kept += part[: max(0, self._keep - self.total)]
            self.total += len(part)


def _threads(pid: int) -> int:
    with suppress(psutil.Error):
        return sum(child.num_threads() for child in psutil.Process(pid).children(recursive=True))
    return 0


class Bubblewrap:
    async def run(self, job: SandboxJob) -> SandboxResult:
        if (program := shutil.which("bwrap")) is None:
            raise _unavailable("bubblewrap is not installed.")
        with ExitStack() as parts:
            folder = Path(parts.enter_context(tempfile.TemporaryDirectory()))
            rules = parts.enter_context(tempfile.TemporaryFile())
            await asyncio.to_thread(_write_filter, rules)
            await asyncio.to_thread(_lay_out, folder, job)
            reading, writing = os.pipe()
            results = asyncio.StreamReader()
            pipe = parts.enter_context(os.fdopen(reading, "rb", 0))
            with os.fdopen(writing, "wb"):
                process = await asyncio.create_subprocess_exec(
                    *_command(program, folder, job, rules.fileno(), writing),
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=asyncio.subprocess.STDOUT,
                    pass_fds=(rules.fileno(), writing),
                    env=_ENVIRONMENT,
                )
            parts.callback(_kill, process)
            transport, _ = await asyncio.get_running_loop().connect_read_pipe(
                lambda: asyncio.StreamReaderProtocol(results), pipe
            )
            parts.callback(transport.close)
            return await self._watch(process, results, job)

    async def _watch(
        self, process: asyncio.subprocess.Process, results: asyncio.StreamReader, job: SandboxJob
    ) -> SandboxResult:
        assert process.stdout
        room = job.disk_bytes + 10_000_000  # With an archive's headers.
        printed = _Tap(job.output_bytes)
        archive = _Tap(room)
        deadline = time.monotonic() + job.seconds
        ended = asyncio.gather(printed.drain(process.stdout), archive.drain(results), process.wait())
        error = None
        while not (await asyncio.wait([ended], timeout=0.1))[0]:
            passed = {
                f"It was stopped after {job.seconds:g} s, its time limit.": time.monotonic() > deadline,
                f"It was stopped for printing over {MAX_PRINTED // 1_000_000} MB.": printed.total > MAX_PRINTED,
                f"It was stopped for starting over {MAX_THREADS} threads.": _threads(process.pid) > MAX_THREADS,
                "Its files are over the workspace's quota.": archive.total > room,
            }
            if error := error or next((cause for cause, over in passed.items() if over), None):
                _kill(process)
        if not archive.total and not error:
            raise _unavailable(printed.kept.decode(errors="replace").strip()[:300])
        if process.returncode == inside.MEMORY_EXIT:
            error = f"It ran out of memory; the limit is {job.memory_bytes >> 20} MB."
        result = SandboxResult(
            bytes(printed.kept), printed.total, error or ("It failed." if process.returncode else None)
        )
        try:
            if not result.error:
                result.files = await asyncio.to_thread(_unpacked, bytes(archive.kept[1:]), job.disk_bytes)
        except tarfile.TarError:
            result.error = "It ended before its files could be saved, or they are over the workspace's quota."
        return result


def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
