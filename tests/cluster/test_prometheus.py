"""deploy/prometheus, against a real Prometheus that scrapes a watch."""

import json
import math
import subprocess

from cluster.recipes import DEPLOY, cluster_tool
from harness import wait_until
from harness.network import make_head
from harness.watch import Watch, start_job

FILES = DEPLOY / "prometheus"


def test_it_scrapes_a_straggler_fires_the_rule_and_every_panel_has_data(installed):
    lab, program = installed, cluster_tool("prometheus")
    enter = make_head(lab).enter
    workers = start_job(lab, 3, under=enter)
    Watch(lab, workers, "--metrics", 9470, under=enter)
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(FILES / "rules.yaml")],
        "scrape_configs": [
            {"job_name": "profctl", "static_configs": [{"targets": ["127.0.0.1:9470"]}]}
        ],
    }
    (lab.folder / "prometheus.yml").write_text(json.dumps(config))
    lab.spawn([*enter, program, "--web.listen-address=127.0.0.1:9090"], stderr=subprocess.DEVNULL)

    def ask(path, *words):
        curl = [*enter, "curl", "-sG", "--noproxy", "*", f"127.0.0.1:9090/api/v1/{path}", *words]
        reply = subprocess.run(curl, capture_output=True, text=True).stdout
        return json.loads(reply)["data"] if reply.startswith("{") else {}

    def values(query):
        query = query.replace("$instance", "127.0.0.1:9470").replace("$__rate_interval", "1m")
        found = ask("query", "--data-urlencode", f"query={query}").get("result", [])
        return [float(each["value"][1]) for each in found]

    def firing():
        return [each for each in ask("alerts")["alerts"] if each["state"] == "firing"]

    wait_until(lambda: values("profctl_step_seconds_count > 100"), "it has scraped some steps")
    assert firing() == []
    workers[2].do("every 1 20 load_batch")
    wait_until(firing, "an alert fires")
    (alert,) = firing()
    assert (alert["labels"]["alertname"], alert["labels"]["ranks"]) == ("JobIsSlow", "2")
    assert alert["annotations"]["summary"].startswith("straggler on ranks [2] in load_batch costs")
    assert {rule["health"] for rule in ask("rules")["groups"][0]["rules"]} == {"ok"}
    for panel in json.loads((FILES / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            found = values(target["expr"])
            assert found, target
            assert all(map(math.isfinite, found)), target
