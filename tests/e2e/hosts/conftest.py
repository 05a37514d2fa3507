import shutil

import pytest

from harness.network import Host


class Cluster(Host):
    """A network namespace with no way out, its own host names, and a link that drops everything."""

    def __init__(self, lab):
        super().__init__(lab, "unshare", "--map-root-user", "--net", "--mount", "--uts")
        self._lab = lab
        self.name()
        (lab.folder / "nsswitch.conf").write_text("hosts: files\n")
        self.shell(
            "mount --bind hosts /etc/hosts; mount --bind nsswitch.conf /etc/nsswitch.conf;"
            "hostname machine"
        )

    def name(self, **names):
        """Replaces all names. It writes in one piece, since a command may be reading."""
        lines = "".join(f"{ip} {name}\n" for name, ips in names.items() for ip in ips)
        path = self._lab.folder / "hosts"
        with path.open("r+" if path.exists() else "w") as file:
            file.write(lines.ljust(2000))

    def add_black_hole(self):
        """Packets to 10.9.0.0/16 then vanish."""
        self.shell(
            "ip link add hole type veth peer name void; ip address add 10.8.0.1/24 dev hole;"
            "ip link set hole up; ip link set void up; ip route add 10.9.0.0/16 via 10.8.0.2;"
            "ip neighbour add 10.8.0.2 lladdr 02:00:00:00:00:01 dev hole"
        )

    def worker(self, rank, listen, **env):
        worker = self._lab.worker(rank, listen=listen, under=self.enter, **env)
        if not worker.port and "::" in listen:
            pytest.skip(f"no IPv6 loopback here: {worker.greeting}")
        assert worker.port, worker.greeting
        return worker

    def start(self, command, *args, timeout=30, **options):
        words = [command, "--json", "--timeout", timeout, *args]
        return self._lab.start(*words, under=self.enter, env={"RESOLV_MULTI": "on"}, **options)

    def status(self, *args, **options):
        return self.start("status", *args, **options).wait()


@pytest.fixture
def cluster(lab):
    if not all(map(shutil.which, ["ip", "unshare", "nsenter"])):
        pytest.skip("needs ip, unshare and nsenter")
    return Cluster(lab)
