import json
import socket

from perdure.testing import Call
from tests.support import calling, cast


def run(team, model, *scripts):
    cast(model, coder=calling(*(Call("run_python", code=code) for code in scripts)))
    return json.loads(team.run("coder")["output"]["content"])


def failure(result):
    assert result["error"]["code"] == "code_failed", result
    return result["error"]["message"] + result["error"]["output"]


def test_code_reaches_no_file_variable_or_server_outside(team, model, tmp_path, monkeypatch):
    (secret := tmp_path / "secret").write_text("outside")
    monkeypatch.setenv("TEST_SECRET", "outside")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket; socket.create_connection({server.getsockname()})"
        link = f"import os; os.symlink({str(secret)!r}, 'link'); print(dict(os.environ), open('/skills/refunds/references/rates.md').read())"
        file, network, process, linked = run(
            team, model, f"open({str(secret)!r})", connect, "import os; os.fork()", link
        )
    assert (
        "FileNotFoundError" in failure(file)
        and "PermissionError" in failure(network)
        and "PermissionError" in failure(process)
    )
    assert (
        "outside" not in linked["data"]["output"]
        and "Ten percent" in linked["data"]["output"]
        and linked["data"]["saved"] == []
    )


def test_each_limit_ends_with_a_clear_error_and_a_cut_is_stated(team, model):
    threads = "import threading, time\nthreading.stack_size(1 << 17)\nfor _ in range(200): threading.Thread(target=time.sleep, args=(9,)).start()\ntime.sleep(9)"
    scripts = [
        "while True: pass",
        "a = []\nwhile True: a.append(bytearray(10**7))",
        threads,
        "open('a', 'wb').write(b'x' * 2 * 10**6)",
    ]
    loop, memory, many, disk, long = run(team, model, *scripts, "print('x' * 100_000)")
    assert "after 3 s" in failure(loop) and "out of memory; the limit is 600 MB" in failure(memory)
    assert "64 threads" in failure(many) and "No space left" in failure(disk)
    assert long["data"]["cut"] == "Only the first 20,000 of 100,001 bytes of output are shown."


def test_files_last_from_one_script_to_the_next_unless_it_fails(team, model):
    write, spoil, read = (
        "open('n', 'w').write('1')",
        "open('n', 'w').write('2'); 1 / 0",
        "import os; print(open('n').read()); os.remove('n')",
    )
    first, second, third = run(team, model, write, spoil, read)
    assert first["data"]["saved"] == third["data"]["deleted"] == ["n"] and third["data"]["output"] == "1\n"
    assert "ZeroDivisionError" in failure(second)


def test_with_no_isolation_nothing_runs(team, model, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    script = f"open({str(tmp_path / 'ran')!r}, 'w')"
    (missing,) = run(team, model, script)
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'No permission to make a namespace' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    (broken,) = run(team, model, script)
    assert (
        missing["error"]["code"] == broken["error"]["code"] == "sandbox_unavailable" and not (tmp_path / "ran").exists()
    )
    assert "No permission" in broken["error"]["message"]
