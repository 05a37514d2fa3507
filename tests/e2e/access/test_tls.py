"""TLS and mutual TLS: who gets in, what the others are told, and files that change."""

import datetime
import os
import re
import shutil
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from e2e.access import wire
from e2e.access.certificates import OPENSSL, PAST, Pair, openssl
from harness import ISOLATED, Result, wait_until

GUARDED = [
    wire.STATUS,
    "/tensorflow.ProfilerService/Terminate",
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
]
TOKEN = {"PROFCTL_TOKEN": "s3cret-t0ken"}


def test_a_capture_over_mutual_tls_is_whole_and_the_job_is_left_alone(lab, ca):
    worker = lab.worker(0, **ca.worker.env, **ca.env, **TOKEN)
    capture = lab.recording([worker], env=ca.client.env | ca.env | TOKEN)
    worker.do("spans 300000")
    result = capture.interrupt()
    assert (result.code, result.counts) == (0, {"work": 300000})
    assert worker.do("read_in_background") == ""
    assert worker.wait() == Result(0, "", "")


def test_each_refusal_has_its_own_words(lab, ask, ca, other_ca):
    plain, tls = lab.worker(0), lab.worker(0, **ca.worker.env)
    mutual = lab.worker(0, **ca.worker.env, **ca.env, **TOKEN)
    for worker, env, words in [
        (tls, {}, "the worker requires TLS; set PROFCTL_TLS_CA"),
        (plain, ca.env, "this port has no TLS"),
        (tls, other_ca.env, "from an unknown CA"),
        (tls, ca.env | {"PROFCTL_TLS_NAME": "else.test"}, "not for the name else.test"),
        (mutual, TOKEN, "has a certificate of its own"),
        (mutual, ca.env | TOKEN, "requires a client certificate"),
        (mutual, ca.env | TOKEN | other_ca.client.env, "rejected the client certificate"),
        (mutual, ca.env | TOKEN | ca.worker.env, "rejected the client certificate"),
        (mutual, ca.env | ca.client.env, "requires a token"),
        (mutual, ca.env | ca.client.env | {"PROFCTL_TOKEN": "wrong"}, "has another token"),
    ]:
        status, said = ask(worker, env)
        assert (status, words in said) == ("unauthenticated", True), said
    assert ask(tls, ca.env)[0] == "ok"


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_every_service_but_health_needs_the_certificate(lab, ca, other_ca, version):
    port = lab.worker(0, **ca.worker.env, **ca.env).port
    pairs = [ca.client, None, other_ca.client, ca.issue("old", "clientAuth", *PAST)]
    good, *bad = contexts = [wire.tls_context(pair) for pair in pairs]
    for context in contexts:
        context.maximum_version = version
    for path in GUARDED:
        assert wire.call(port, path, tls=good) not in (None, wire.UNAUTHENTICATED)
    for tls in [None, *bad]:
        assert [wire.call(port, path, tls=tls) for path in GUARDED] == [wire.UNAUTHENTICATED] * 4
        assert wire.call(port, wire.CHECK, tls=tls) == wire.OK


def test_a_health_check_opens_nothing_else_on_its_connection(lab, ca):
    with wire.Client(lab.worker(0, **ca.worker.env).port) as client:
        assert client.call(wire.CHECK) == wire.OK
        client.send(wire.headers(3, wire.STATUS) + wire.request(3))
        code = b"\x02%d" % wire.UNAUTHENTICATED  # HPACK leaves two digits as they are.
        assert code in client.until(lambda kind, _: kind == wire.HEADERS)


def test_the_name_is_the_one_typed_unless_a_variable_gives_it(lab, ask, ca):
    pair = ca.issue("named", "serverAuth", names="DNS:localhost,DNS:job.test")
    worker = lab.worker(0, **pair.env)
    assert ask(f"localhost:{worker.port}", ca.env)[0] == "ok"
    assert "not for the name 127.0.0.1" in ask(worker, ca.env)[1]
    assert ask(worker, ca.env | {"PROFCTL_TLS_NAME": "job.test"})[0] == "ok"
    result = lab.run("status", "--workers", worker.address, env={"PROFCTL_TLS_NAME": "a:1"})
    assert (result.code, "PROFCTL_TLS_NAME must be" in result.err) == (2, True)


def test_client_certificates_allow_other_hosts_and_tls_alone_does_not(lab, ca):
    if subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("network namespaces are not allowed here")
    everywhere = {"listen": "0.0.0.0:0", "under": ISOLATED} | ca.worker.env
    assert "PROFCTL_TLS_CA to require client certificates" in lab.worker(0, **everywhere).greeting
    assert lab.worker(0, **everywhere, **ca.env).port


def test_a_tls_client_sends_nothing_in_clear_and_does_not_try_again_without(lab, ca):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(0.01)
        capture = lab.start_capture([f"127.0.0.1:{server.getsockname()[1]}"], env=ca.env | TOKEN)
        heard = []

        def answer_in_plain_text():
            try:
                connection, _ = server.accept()
            except TimeoutError:
                return capture.process.poll() is not None
            with connection:
                hello = connection.recv(65536)
                connection.sendall(wire.frame(wire.SETTINGS))
                heard.append(hello + connection.makefile("rb").read())
            return False

        wait_until(answer_in_plain_text, "the command has ended")
    assert capture.wait().column("status") == ["unauthenticated"]
    assert {data[0] for data in heard} == {0x16}
    assert b"s3cret" not in b"".join(heard)


def test_bad_files_are_named_by_the_worker_and_by_the_command(lab, ca):
    cert, key = ca.worker.cert, ca.worker.key
    (lab.folder / "text").write_text("hello\n")
    (lab.folder / "cut").write_bytes(ca.own.cert.read_bytes() + cert.read_bytes()[:200])
    os.mkfifo(lab.folder / "pipe")
    openssl("pkey", "-in", key, "-aes128", "-passout", "pass:word", "-out", lab.folder / "locked")
    old = ca.issue("expired", "serverAuth", *PAST)
    for change, cause in [
        ({"CERT": "missing"}, "cannot read PROFCTL_TLS_CERT missing: No such file"),
        ({"CERT": "text"}, "PROFCTL_TLS_CERT text is not a PEM certificate"),
        ({"CERT": old.cert, "KEY": old.key}, f"PROFCTL_TLS_CERT {old.cert} expired on 2020-01-02"),
        ({"KEY": ""}, "PROFCTL_TLS_KEY is not set"),
        ({"KEY": "text"}, "PROFCTL_TLS_KEY text is not a whole PEM private key"),
        ({"KEY": "locked"}, "PROFCTL_TLS_KEY locked is encrypted"),
        ({"KEY": ca.client.key}, f"PROFCTL_TLS_KEY {ca.client.key} is not the key of"),
        ({"KEY": key.read_text()}, "PROFCTL_TLS_KEY holds PEM text"),
        ({"CA": "cut"}, "PROFCTL_TLS_CA cut has a certificate that is damaged or cut short"),
        ({"CA": "pipe"}, "PROFCTL_TLS_CA pipe is not a regular file"),
    ]:
        env = ca.worker.env | {f"PROFCTL_TLS_{name}": str(value) for name, value in change.items()}
        worker = lab.worker(0, **env)
        result = lab.run("status", "--workers", "127.0.0.1:1", env=env)
        assert (cause in worker.greeting, cause in result.err, result.code) == (True, True, 2), (
            cause
        )
        assert "BEGIN PRIVATE" not in worker.greeting + result.err
        assert worker.wait() == Result(0, "", "")
    assert "set PROFCTL_TLS_CERT and PROFCTL_TLS_KEY" in lab.worker(0, **ca.env).greeting


def test_files_saved_on_windows_work_and_one_may_hold_both_key_and_certificate(lab, ask, ca):
    def saved(name, *paths):
        parts = (b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") for path in paths)
        (lab.folder / name).write_bytes(b"".join(parts))
        return Path(name)

    trust = {"PROFCTL_TLS_CA": str(saved("ca", ca.own.cert))}
    both = saved("worker", ca.worker.key, ca.worker.cert)
    worker = lab.worker(0, **Pair(both, both).env, **trust)
    client = Pair(saved("cert", ca.client.cert), saved("key", ca.client.key))
    assert ask(worker, client.env | trust)[0] == "ok"


def test_a_secret_that_is_swapped_takes_effect_and_a_bad_one_does_not(lab, ask, ca, other_ca):
    def publish(name, cert, key, authority, token):
        (lab.folder / name).mkdir()
        files = {"crt": cert, "key": key.read_bytes(), "ca": authority.own.cert.read_bytes()}
        for file, content in (files | {"token": token.encode()}).items():
            (lab.folder / name / file).write_bytes(content)
        (lab.folder / "next").symlink_to(name)
        (lab.folder / "next").replace(lab.folder / "data")

    def admits(authority, token):
        env = authority.env | authority.client.env | {"PROFCTL_TOKEN": token}
        return ask(worker, env)[0] == "ok"

    publish("first", ca.worker.cert.read_bytes(), ca.worker.key, ca, "one")
    files = {"PROFCTL_TLS_CA": "data/ca", "PROFCTL_TOKEN_FILE": "data/token"}
    worker = lab.worker(0, **Pair(Path("data/crt"), Path("data/key")).env, **files)
    capture = lab.recording([worker], env=ca.env | ca.client.env | {"PROFCTL_TOKEN": "one"})

    # The new token shows that the worker has looked at the bad pair.
    new = other_ca.worker
    publish("half", new.cert.read_bytes(), ca.worker.key, other_ca, "two")
    wait_until(lambda: admits(ca, "two"), "the new token is in use, with the old certificates")
    assert not admits(ca, "one")

    publish("whole", new.cert.read_bytes(), new.key, other_ca, "two")
    wait_until(lambda: admits(other_ca, "two"), "the new certificates are in use")
    env = other_ca.env | ca.client.env | {"PROFCTL_TOKEN": "two"}
    assert "rejected the client certificate" in ask(worker, env)[1]
    worker.do("spans 7")
    lab.wait_for_spans([7])
    assert capture.process.poll() is None


def test_status_shows_a_certificate_that_fails_to_reload_until_it_is_mended(lab, ca):
    cert = Path(shutil.copy(ca.worker.cert, lab.folder / "crt"))
    worker = lab.worker(0, **Pair(Path("crt"), ca.worker.key).env)

    def status(*flags):
        return lab.run("status", *flags, "--timeout", 30, "-w", worker.address, env=ca.env)

    cert.write_text("hello\n")
    cause = "PROFCTL_TLS_CERT crt is not a PEM certificate"
    wait_until(lambda: cause in status("--json").column("reload_error")[0], "the fault shows")
    result = status()
    assert result.code == 0
    assert f"{worker.address}: still uses its earlier credentials, because {cause}" in result.err
    shutil.copy(ca.worker.cert, cert)
    wait_until(lambda: status("--json").column("reload_error") == [""], "the fault has gone")


def test_a_certificate_that_expires_in_use_is_named_and_can_be_renewed(lab, ask, ca):
    def start(seconds):
        end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)
        pair = ca.issue("brief", "serverAuth", "-not_after", f"{end:%Y%m%d%H%M%SZ}")
        return pair, lab.worker(0, **pair.env)

    # A slow machine may need longer to start the worker in time.
    pair, worker = next(each for each in map(start, [2, 8, 30]) if each[1].port)
    wait_until(lambda: "has expired; renew" in ask(worker, ca.env)[1], "it has expired")
    shutil.copy(ca.worker.cert, pair.cert)
    shutil.copy(ca.worker.key, pair.key)
    wait_until(lambda: ask(worker, ca.env)[0] == "ok", "it is renewed")


@pytest.mark.usefixtures("fork_safe_malloc")
def test_a_forked_child_keeps_no_socket_of_any_kind_of_connection(lab, ca):
    worker = lab.worker(0, **ca.worker.env)
    with wire.connect(worker.port), wire.connect(worker.port) as halfway:
        halfway.sendall(b"\x16\x03")
        capture = lab.recording([worker], env=ca.env)
        assert worker.do("fork") == "0"
    worker.do("spans 1")
    assert capture.interrupt().code == 0


def test_the_recipe_in_the_docs_works(lab, ask):
    page = Path(__file__).parents[3] / "docs/guides/security.md"
    (recipe,) = re.findall(r"```sh\n(new=.*?)```", page.read_text(), re.S)
    env = os.environ | {"PATH": f"{OPENSSL.parent}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", recipe], cwd=lab.folder, env=env, check=True, capture_output=True)
    trust = {"PROFCTL_TLS_CA": "ca.crt", "PROFCTL_TLS_NAME": "my-job"}
    worker = lab.worker(0, **Pair(Path("worker.crt"), Path("worker.key")).env, **trust)
    assert ask(worker, Pair(Path("client.crt"), Path("client.key")).env | trust)[0] == "ok"
