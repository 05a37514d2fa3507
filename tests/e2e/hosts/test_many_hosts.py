"""Long lists, most of whose addresses are dead."""

import re
import resource
from pathlib import Path


def attempts(cluster):
    """The TCP connections that were begun in the namespace."""
    text = Path(f"/proc/{cluster.pid}/net/snmp").read_text()
    names, values = (line.split() for line in re.findall(r"^Tcp:.*", text, re.M))
    return int(values[names.index("ActiveOpens")])


def test_hundreds_of_failures_take_a_line_for_each_cause(cluster):
    cluster.worker(0, "127.0.0.1:9000")
    result = cluster.status("-w", "n[1-16000],127.0.0.2:[1-300],10.1.1.[1-20],127.0.0.1:9000")
    assert (result.code, result.column("status")) == (3, ["ok", *["unreachable"] * 16_320])
    unknown, refused, unroutable = result.err.splitlines()
    assert "host name n1; check its spelling. Likewise 15,999 more: n2:7470, " in unknown
    assert "connection refused" in refused and "Likewise 299 more" in refused
    assert "no route to 10.1.1.1" in unroutable and "Likewise 19 more" in unroutable


def test_silent_hosts_are_not_scanned_and_leave_descriptors_for_the_rest(cluster):
    cluster.add_black_hole()

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    result = cluster.status("-w", "10.9.0.[1-150]", timeout="200ms", preexec_fn=limit)
    assert result.column("status") == ["timeout"] * 150
    assert "descriptors" not in result.err
    assert 0 < attempts(cluster) <= 3 * 150
