"""Ranges and host files. No name resolves, so each address comes back as one failed row."""

import pytest


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["n[08-10,20]"], "n08:7470 n09:7470 n10:7470 n20:7470"),
        (["r[1-2]-g[9-10].x:7471"], "r1-g9.x:7471 r1-g10.x:7471 r2-g9.x:7471 r2-g10.x:7471"),
        (["a:[7470-7471],b[1, 2]", "b1 a:7470"], "a:7470 a:7471 b1:7470 b2:7470"),
        (["[::1]:[1-2]", "[::1],[::2]"], "[::1]:1 [::1]:2 [::1]:7470 [::2]:7470"),
        (["::1", "127.0.[1-2].1:9"], "[::1]:7470 127.0.1.1:9 127.0.2.1:9"),
    ],
)
def test_ranges(cluster, words, expected):
    assert cluster.status("-w", *words).column("address") == expected.split()


def test_bad_ranges(cluster):
    for text, cause in {
        "n[1-4": "the [ is not closed",
        "n[4-1]": "the range 4-1 runs backwards",
        "n[1-016]": "leading zeros",
        "n[1,,2]": "such as [01-16,20]",
        "n[[1-2]]": "such as [01-16,20]",
        "n[0-99999999999999999999]": "such as [01-16,20]",
        "fd00::[8-11]": "only for its port",
        "n:[0-1]": "port 0",
        "n:[65535-65536]": "bad address 'n:65536'",
        "n[0-999999999999999999]": "limit of 65,536 addresses",
        "n" + "[0-65535]" * 4: "limit of 65,536 addresses",
        "a[1-40000],b[1-40000]": "'b[1-40000]': it takes the list past the limit",
    }.items():
        result = cluster.status("-w", text)
        assert (result.code, result.out, cause in result.err) == (2, "", True), result


def test_a_host_file_as_people_keep_it(lab, cluster):
    (lab.folder / "file").write_bytes(
        b"\xef\xbb\xbfa slots=8 max_slots=16\r\n"
        b"\r\n"
        b"# b is down\r\n"
        b"\tme@c   slots = 2 # and a comment\r\n"
        b"a\na\n"
        b"d[1-2]:7471,e f 4 all.q@f UNDEFINED\r"
        b"g:4 binding=user:0,2-3\n"
        b"[::1]:2\n"
        b"::2"
    )
    result = cluster.status("--hostfile", "file")
    expected = "a:7470 c:7470 d1:7471 d2:7471 e:7470 f:7470 g:7470 [::1]:7470 [::2]:7470"
    assert result.column("address") == expected.split()
    assert "line 8: the number in 'g:4' is below 1024" in result.err
    assert result.err.count("MPICH") == 1


def test_a_host_file_on_standard_input_finds_workers(lab, new_host):
    host = new_host()
    pids = [lab.worker(rank, listen=host).pid for rank in range(2)]
    status = lab.start("status", "--json", "--timeout", 30, "--hostfile", "-")
    status.process.stdin.write(f"{host}\n" * 70_000)
    result = status.wait()
    assert (result.code, result.err, result.column("pid")) == (0, "", pids)


def test_bad_host_files(lab, cluster):
    for content, cause in {
        b"# none\n\n": "it names no host",
        b"a\r\n\r\nb;c\r\n": "line 3: bad address 'b;c'",
        b"a\nb 7471\n": "line 2: '7471' could be a port or a count",
        b"slots=4\n": "line 1: bad address 'slots=4'",
        b"a[1-60000]\nb[1-60000]\n": "line 2: bad address 'b[1-60000]'",
        "a\n".encode("utf-16"): "save it as UTF-8",
    }.items():
        (lab.folder / "file").write_bytes(content)
        result = cluster.status("--hostfile", "file")
        assert (result.code, cause in result.err) == (2, True), result
    for path, cause in {"absent": "No such file", ".": "directory", "/dev/zero": "64 MiB"}.items():
        result = cluster.status("--hostfile", path)
        assert (result.code, f"'{path}'" in result.err, cause in result.err) == (2, True, True)


def test_exactly_one_way_is_needed(cluster):
    for words, cause in [
        ([], "one of --workers, --hostfile, --slurm-job, --k8s is required"),
        (["--hostfile", "-", "--k8s", "a=b"], "--hostfile and --k8s each say"),
        (["--hostfile", "-", "--namespace", "a"], "--namespace needs --k8s"),
        (["--hostfile", "-", "--ranks", "x"], "not a list of ranks"),
    ]:
        result = cluster.status(*words)
        assert (result.code, cause in result.err) == (2, True), result


@pytest.mark.parametrize("command", ["capture", "snapshot", "dump", "status", "start", "stop"])
def test_a_scheduler_that_fails_still_gives_the_document(lab, command):
    result = lab.run(command, "--json", "--slurm-job", 7, env={"PATH": str(lab.folder)})
    assert (result.code, result.json["complete"], result.json["workers"]) == (1, False, [])
    assert "squeue" in result.err
