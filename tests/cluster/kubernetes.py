"""A real API server, etcd and the controllers of Jobs, Deployments and Services.

There is no kubelet: a test says where a pod runs, and starts its program there.
"""

import json

from cluster.machines import Machines, require
from cluster.recipes import cluster_tool
from harness import wait_until

_USERS = "admin-token,admin,1,system:masters\nguest-token,guest,2\n"


class Kubernetes:
    def __init__(self, lab):
        require("curl", "openssl")
        self.lab = lab
        self.machines = Machines(lab)
        self.env = {
            "PATH": f"{cluster_tool('kubectl').parent}:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(lab.folder),
            "KUBECONFIG": self.config("admin"),
        }
        (lab.folder / "users.csv").write_text(_USERS)
        self.machines.run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-out", "sa.key")
        # In memory, since etcd waits for the disk at every write.
        self.machines.daemon("etcd", cluster_tool("etcd"), "--data-dir=/run/etcd")
        self.machines.daemon(
            "apiserver",
            cluster_tool("kube-apiserver"),
            "--etcd-servers=http://127.0.0.1:2379",
            "--advertise-address=10.78.0.1",
            "--cert-dir=certs",
            "--token-auth-file=users.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.79.0.0/24",
            "--service-account-issuer=https://head",
            "--service-account-key-file=sa.key",
            "--service-account-signing-key-file=sa.key",
            "--disable-admission-plugins=ServiceAccount",
        )
        # curl costs far less than kubectl, on a machine that the server needs.
        ready = ["curl", "-kfs", "--oauth2-bearer", "admin-token", "https://127.0.0.1:6443/readyz"]
        wait_until(
            lambda: self.machines.attempt("sh", "-c", 'sleep 0.1; "$@"', "-", *ready).code == 0,
            f"the API server is ready; see the logs in {lab.folder}",
        )
        self.machines.daemon(
            "controllers",
            cluster_tool("kube-controller-manager"),
            f"--kubeconfig={self.env['KUBECONFIG']}",
            "--controllers=job,endpointslice,deployment,replicaset",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def config(self, user, port=6443):
        """Writes a kubeconfig whose namespace is `home`, and gives its path."""
        server = {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}
        context = {"cluster": "test", "user": user, "namespace": "home"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": user, "user": {"token": f"{user}-token"}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        path = self.lab.folder / f"{user}-{port}.kubeconfig"
        path.write_text(json.dumps(config))
        return str(path)

    def kubectl(self, *words):
        return self.machines.run("kubectl", *words, env=self.env)

    def get(self, *words):
        return json.loads(self.kubectl("get", "--output=json", *words))["items"]

    def create(self, *objects):
        path = self.lab.folder / "objects.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        self.kubectl("create", "--validate=false", "--filename", path)

    def report(self, name, phase, ip=None, namespace="home"):
        """Sets a pod's status, as its kubelet would."""
        status = {"phase": phase} | ({"podIP": ip, "podIPs": [{"ip": ip}]} if ip else {})
        patch = ["--subresource=status", "--type=merge", "--patch", json.dumps({"status": status})]
        self.kubectl("patch", "pod", name, f"--namespace={namespace}", *patch)

    def status(self, *flags, **env):
        words = ["status", "--json", "--timeout", 30, *flags]
        return self.lab.run(*words, under=self.machines.head, env=self.env | env)
