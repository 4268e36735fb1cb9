import shutil

import psutil

from perdure.cli.examples import EXAMPLES
from perdure.testing import Call, until
from tests.support import Dev, perdure, results_in, write_app


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_two_stacks_run_side_by_side_on_loopback_and_stop_their_children(tmp_path):
    hello = EXAMPLES / "hello"
    with Dev(hello, tmp_path / "one") as one, Dev(hello, tmp_path / "two") as two:
        error = two.say("c", "hi")["error"]
        assert error["code"] == "model_not_configured" and "OPENAI_MODEL" in error["message"]
        family = [psutil.Process(one.process.pid), *one.children]
        assert {c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
        assert "Another `perdure dev` is using" in perdure("dev", hello, "--data", one.data, "--port", 0).stderr
        assert "--port" in perdure("dev", hello, "--data", tmp_path / "three", "--port", one.port).stderr

        (orphan,) = one.children
        one.kill(children=False)
        one.start()
        assert not alive(orphan)
        one.children[-1].kill()
        until(lambda: "Starting it again" in one.output and one.is_up())
        assert one.say("c", "hi")["status"] == "failed"

        two.process.terminate()
        assert two.process.wait(30) == 0 and not any(map(alive, two.children))
        assert "Traceback" not in two.output and "Temporal UI  http://127.0.0.1:" in two.output


def test_an_edit_is_reloaded_and_a_bad_one_is_refused(tmp_path, model):
    app = shutil.copytree(EXAMPLES / "hello", tmp_path / "app")

    def edit(name, old, new):
        (app / name).write_text((app / name).read_text().replace(old, new))

    with Dev(app, app / "data", **model.environment) as dev:
        version = dev.get("/healthz")["version"]
        edit("app.yaml", "[get_order]", "[get_ordr]")
        until(lambda: "app.yaml:5: error: Unknown tool" in dev.output)
        assert dev.get("/healthz")["version"] == version
        edit("tools.py", "shipped", "lost")
        edit("app.yaml", "[get_ordr]", "[get_order]\n    permission_level: 1")
        until(lambda: dev.get("/healthz")["version"] != version)
        model.script(Call("get_order", order_id="1"), "It is lost.")
        dev.say("c", "hi", user="u1")
        assert results_in(model.requests[1])[0]["data"] == {"id": "1", "customer": "u1", "status": "lost"}


def test_a_bad_app_or_setting_is_one_clear_message(tmp_path):
    write_app(tmp_path, "name: a\nroles:\n  r: {tools: [nope]}\n")
    for command in ("check", "dev"):
        ran = perdure(command, ".", cwd=tmp_path)
        assert ran.returncode == 1
        assert (ran.stdout + ran.stderr).startswith("app.yaml:3: error: Unknown tool 'nope'.\n  fix: ")
    assert "no app.yaml" in perdure("check", "missing", cwd=tmp_path).stdout
    assert "Did you mean 'hello'" in perdure("init", "helo", "x", cwd=tmp_path).stderr
    assert "cannot be reached" in perdure("chat", "hi", "--url", "http://127.0.0.1:1", "--key", "k").stderr
