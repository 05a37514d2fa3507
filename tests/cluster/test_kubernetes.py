"""--k8s and deploy/kubernetes, against a real API server."""

import json
import re

import pytest

from cluster.kubernetes import Kubernetes
from cluster.recipes import DEPLOY, prepare_training
from harness import Running, Worker, wait_until

TOKEN = {"PROFCTL_TOKEN": "s3cret"}
MANIFESTS = DEPLOY / "kubernetes"


@pytest.fixture(scope="module")
def cluster(make_installed, tmp_path_factory):
    lab = make_installed(tmp_path_factory.mktemp("kubernetes"))
    try:
        yield Kubernetes(lab)
    finally:
        lab.close()


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def pod(name, app, namespace="home", **spec):
    # The finalizer keeps it while it terminates.
    metadata = {"name": name, "namespace": namespace, "labels": {"app": app, "name": name}}
    metadata["finalizers"] = ["profctl.test/keep"]
    spec["containers"] = [{"name": "main", "image": "none"}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


@pytest.fixture(scope="module")
def pods(cluster):
    """Machines one to three have workers, and so has `stranger`, which no running pod is on."""
    on = {"one": 21, "two": 22, "three": 23, "stranger": 24}
    machines = {name: cluster.machines.add(name, number) for name, number in on.items()}
    for name, job, ranks in [
        ("one", "a", [0]),
        ("two", "a", [1]),
        ("three", "b", [0, 1]),
        ("stranger", "c", [0]),
    ]:
        for rank in ranks:
            cluster.lab.worker(rank, listen="[::]", under=machines[name], PROFCTL_JOB=job, **TOKEN)

    cluster.create(
        namespace("home"),
        namespace("away"),
        *(pod(name, "a") for name in ["four", "six"]),
        *(pod(name, "over") for name in ["waits", "done", "crashed", "leaves"]),
        *(pod(name, "a", "away", hostNetwork=True) for name in ["shares-0", "shares-1"]),
    )
    cluster.report("four", "Running", "10.78.0.21")
    cluster.report("six", "Running", "fd78::22")
    for name, phase in [("done", "Succeeded"), ("crashed", "Failed"), ("leaves", "Running")]:
        cluster.report(name, phase, "10.78.0.24")
    cluster.kubectl("delete", "pod", "leaves", "--wait=false")
    for name in ["shares-0", "shares-1"]:
        cluster.report(name, "Running", "10.78.0.23", "away")


@pytest.mark.usefixtures("pods")
class TestSelectors:
    def test_pods_are_found_by_their_addresses_of_either_family(self, cluster):
        result = cluster.status("--k8s", "app=a", **TOKEN)
        assert (result.code, result.err) == (0, "")
        assert result.column("address") == ["10.78.0.21:7470", "[fd78::22]:7470"]

    def test_pods_on_their_nodes_network_are_found_once_in_another_namespace(self, cluster):
        result = cluster.status("--k8s", "app=a", "--namespace", "away", **TOKEN)
        assert (result.code, result.err) == (0, "")
        assert result.column("address") == ["10.78.0.23:7470", "10.78.0.23:7471"]

    def test_pods_that_do_not_run_are_left_out_by_name(self, cluster):
        result = cluster.status("--k8s", "app in (a, over),!absent", **TOKEN)
        assert (result.code, result.column("host")) == (0, ["one", "two"])
        left_out = "failed: crashed; finished: done; pending: waits; terminating: leaves"
        assert result.err == f"profctl: warning: left out pods that are {left_out}\n"

    @pytest.mark.parametrize(
        ("flags", "code", "words"),
        [
            (["--k8s", "app=over"], 1, "is running; failed: crashed; finished: done; pending"),
            (["--k8s", "app=b"], 1, "no pod matches 'app=b' in the namespace of kubectl's context"),
            (["--k8s", "app=a", "--namespace", "typo"], 1, "in the namespace typo"),
            (["--k8s", "app in (a"], 2, "must be a label selector"),
            (["--k8s=--all-namespaces"], 2, "must be a label selector"),
        ],
    )
    def test_a_selector_that_finds_nothing_is_explained(self, cluster, flags, code, words):
        result = cluster.status(*flags)
        assert (result.code, words in result.err) == (code, True), result

    @pytest.mark.parametrize(
        ("user", "port", "words"),
        [
            ("guest", 6443, 'needs the right to list pods.*User "guest" cannot list'),
            ("expired", 6443, "check the cluster and login.*must be logged in"),
            ("admin", 6444, "check the cluster and login.*127.0.0.1:6444 was refused"),
        ],
    )
    def test_a_cluster_that_gives_no_list_is_explained(self, cluster, user, port, words):
        result = cluster.status("--k8s", "app=a", KUBECONFIG=cluster.config(user, port))
        assert (result.code, result.err.count("\n")) == (1, 1)
        assert re.search(words, result.err)


class Kubelet:
    """Runs a pod's containers as processes, with folders in place of its mounts."""

    def __init__(self, cluster, pod, number):
        self.cluster, self.pod = cluster, pod
        self.name = pod["metadata"]["name"]
        self.ip = f"10.78.0.{number}"
        self.machine = cluster.machines.add(pod["spec"].get("hostname", self.name), number)
        self.volumes = {each["name"]: self._volume(each) for each in pod["spec"]["volumes"]}

    def _volume(self, volume):
        folder = self.cluster.lab.folder
        if "secret" in volume:
            return folder / "secrets" / volume["secret"]["secretName"]
        if "persistentVolumeClaim" in volume:
            return folder / "claims" / volume["persistentVolumeClaim"]["claimName"]
        (folder / self.name / volume["name"]).mkdir(parents=True)
        return folder / self.name / volume["name"]

    def _value(self, variable):
        if "value" in variable:
            return variable["value"]
        path = variable["valueFrom"]["fieldRef"]["fieldPath"]
        field, key = re.fullmatch(r"metadata\.(\w+)(?:\['(.*)'\])?", path).groups()
        return self.pod["metadata"][field][key] if key else self.pod["metadata"][field]

    def start(self, container):
        lab = self.cluster.lab
        places = {m["mountPath"]: self.volumes[m["name"]] for m in container["volumeMounts"]}
        entry_point = []
        if container["image"] == "profctl":
            places["/opt/profctl"], entry_point = lab.command.parents[1], [str(lab.command)]

        def placed(text):
            return re.sub("|".join(places), lambda match: str(places[match[0]]), text)

        env = {each["name"]: placed(self._value(each)) for each in container.get("env", [])}
        words = [
            re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], placed(word))
            for word in container.get("command", entry_point) + container.get("args", [])
        ]
        return lab.spawn([*self.machine, *words], env | {"PATH": prepare_training(lab.folder)})


@pytest.fixture(scope="module")
def deployed(cluster):
    """Every manifest, in a namespace that admits only restricted pods."""
    folder = cluster.lab.folder
    security = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ["enforce", "warn"]}
    cluster.create(namespace("ml", **security))
    token = folder / "secrets/profctl-token/token"
    token.parent.mkdir(parents=True)
    token.write_text("s3cret\n")
    strict = ["--namespace=ml", "--validate=strict", "--warnings-as-errors"]
    secret = "kubectl create secret generic profctl-token --from-file=token=/dev/stdin"
    cluster.machines.run("sh", "-c", f"cat {token} | {secret} --namespace=ml", env=cluster.env)
    cluster.kubectl("create", "--filename", MANIFESTS, *strict)
    for claim in cluster.get("persistentvolumeclaims", "--namespace=ml"):
        (folder / "claims" / claim["metadata"]["name"]).mkdir(parents=True)
    wait_until(lambda: len(cluster.get("pods", "--namespace=ml")) == 6, "all have their pods")


@pytest.fixture(scope="module")
def ranks(cluster, deployed):
    """The training Job's pods, running, under the names that the cluster's DNS would give them."""
    pods = cluster.get("pods", "--namespace=ml", "--selector=job-name=train")
    ranks = [Kubelet(cluster, pod, number) for number, pod in enumerate(pods, start=30)]
    processes = []
    for rank in ranks:
        for container in rank.pod["spec"]["initContainers"]:
            assert Running(rank.start(container)).wait().code == 0
        processes += map(rank.start, rank.pod["spec"]["containers"])
        cluster.report(rank.name, "Running", rank.ip, "ml")
    assert [Worker(process, "").greeting for process in processes] == ["training"] * 4

    def endpoints():
        return [
            (each["metadata"]["labels"]["kubernetes.io/service-name"], endpoint)
            for each in cluster.get("endpointslices", "--namespace=ml")
            for endpoint in each["endpoints"] or []
            if endpoint["conditions"]["ready"]
        ]

    wait_until(lambda: len(endpoints()) == 4, "the service has every rank")
    for service, endpoint in endpoints():
        cluster.machines.name(f"{service} {endpoint['hostname']}.{service}", *endpoint["addresses"])
    return ranks


@pytest.fixture(scope="module")
def capture_pod(cluster, deployed):
    (pod,) = cluster.get("pods", "--namespace=ml", "--selector=app=profctl-capture")
    return pod


def test_the_jobs_pods_serve_with_their_ranks_and_the_secrets_token(cluster, ranks):
    flags = ["--k8s", "app=train", "--namespace", "ml"]
    result = cluster.status(*flags, **TOKEN)
    assert (result.code, result.err) == (0, "")
    assert result.column("host") == [f"train-{rank}" for rank in range(4)]
    assert result.column("rank") == [0, 1, 2, 3]
    assert (result.column("job"), result.column("world_size")) == (["train"] * 4, [4] * 4)
    assert cluster.status(*flags).column("status") == ["unauthenticated"] * 4


def test_the_ranks_can_find_the_first_by_name(cluster, ranks):
    env = {each["name"]: each.get("value") for each in ranks[0].pod["spec"]["containers"][0]["env"]}
    address = cluster.machines.run("getent", "hosts", env["MASTER_ADDR"]).split()[0]
    assert [rank.pod["spec"]["hostname"] for rank in ranks if rank.ip == address] == ["train-0"]


def test_the_capture_job_takes_every_rank_through_the_services_name(cluster, ranks, capture_pod):
    (service,) = cluster.get("services", "--namespace=ml")
    assert service["spec"]["clusterIP"] == "None"
    kubelet = Kubelet(cluster, capture_pod, 40)
    result = Running(kubelet.start(*capture_pod["spec"]["containers"])).wait()
    # On a loaded machine a rank may start late, which makes the capture partial.
    assert result.code in (0, 3), result
    file = kubelet.volumes["captures"] / f"{kubelet.name}.pctl"
    assert cluster.lab.run("summary", "--json", file).column("rank") == [0, 1, 2, 3]


def test_the_watch_finds_every_rank_and_serves_its_metrics_to_other_pods(cluster, ranks):
    (pod,) = cluster.get("pods", "--namespace=ml", "--selector=app=profctl-watch")
    kubelet = Kubelet(cluster, pod, 41)
    watch = Running(kubelet.start(pod["spec"]["containers"][0]))
    curl = [*ranks[0].machine, "curl", "-s", "--noproxy", "*", f"{kubelet.ip}:9470/metrics"]
    wait_until(
        lambda: 'profctl_workers{state="up"} 4' in Running(cluster.lab.spawn(curl)).wait().out,
        "all are up",
    )
    assert watch.process.poll() is None


def test_the_policy_admits_the_ranks_and_profctl_alone(cluster, ranks, capture_pod):
    (policy,) = cluster.get("networkpolicies", "--namespace=ml")

    def selects(selector, pod):
        return selector["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()

    def admits(pod, port):
        return any(
            any(selects(peer, pod) for peer in rule["from"])
            and all(each["port"] <= port <= each["endPort"] for each in rule.get("ports", []))
            for rule in policy["spec"]["ingress"]
        )

    assert all(selects(policy["spec"], rank.pod) and admits(rank.pod, 29500) for rank in ranks)
    ports = [port for port in range(1, 65536) if admits(capture_pod, port)]
    assert ports == list(range(7470, 7982))
    assert admits(*cluster.get("pods", "--namespace=ml", "--selector=app=profctl-watch"), 7470)
    assert not admits(pod("other", "other"), 7470)
    (endpoints,) = [
        each for each in cluster.get("endpointslices", "--namespace=ml") if each["endpoints"]
    ]
    assert [each["port"] for each in endpoints["ports"]] == [7470]


def test_no_manifest_holds_a_secret(cluster, deployed):
    (secret,) = cluster.get("secrets", "--namespace=ml")
    assert secret["metadata"]["name"] == "profctl-token"
    assert '"PROFCTL_TOKEN"' not in json.dumps(cluster.get("pods", "--namespace=ml"))
