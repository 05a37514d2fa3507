"""The installed tree, whose OpenSSL is its own: mutual TLS, and where the token must not show."""

import sys
from pathlib import Path

from e2e.access.certificates import Authority
from harness import Interpreter, wait_until

TOKEN = "never-to-be-seen"


def command_lines(pid):
    yield Path(f"/proc/{pid}/cmdline").read_bytes()
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            yield from command_lines(child)


def test_mutual_tls_works_beside_pythons_openssl_and_the_token_shows_nowhere(
    installed, package_env, tmp_path_factory
):
    ca = Authority(tmp_path_factory.mktemp("ca"), "ours")
    shared = package_env | ca.env | {"PROFCTL_TOKEN": TOKEN}
    worker = Interpreter(installed, sys.executable, shared | ca.worker.env)
    worker.run("import ssl; ssl.create_default_context()")
    worker.serve()
    client = Interpreter(installed, sys.executable, shared | ca.client.env)
    client.send(f"""
        import profctl
        capture = profctl.capture("{worker.address}", "1h", num_steps=1, output="out.pctl")
        result = capture.summary
    """)
    worker.wait_recording()
    shown = list(command_lines(client.pid))
    assert len(shown) == 2
    while worker.do("is_recording") == "1":
        worker.run("with profctl.step(number := globals().get('number', 0) + 1): pass")
    summary = client.result()
    assert [each["status"] for each in summary["workers"]] == ["ok"]
    shown += [installed.output.read_bytes(), repr([summary, client.wait(), worker.wait()]).encode()]
    assert not any(TOKEN.encode() in each for each in shown)


def test_a_program_under_run_serves_tls_and_the_token_shows_nowhere(
    installed, new_host, tmp_path_factory
):
    ca = Authority(tmp_path_factory.mktemp("ca"), "ours")
    host = new_host()
    shared = ca.env | {"PROFCTL_TOKEN": TOKEN, "PROFCTL_TLS_NAME": "127.0.0.1"}
    env = shared | ca.worker.env | {"PROFCTL_LISTEN": host}
    run = installed.start("run", "-o", "run.pctl", "--sample", "--", "cat", env=env)

    def status(env):
        return installed.run("status", "--workers", f"{host}:7470", env=env)

    wait_until(lambda: status(shared | ca.client.env).code == 0, "it serves")
    assert "requires a client certificate" in status(shared).err
    shown = [*command_lines(run.pid), repr(run.wait()).encode()]
    shown.append((installed.folder / "run.pctl").read_bytes())
    assert not any(TOKEN.encode() in each for each in shown)
