"""Real pandas takes a capture's events."""

from harness import Running

SCRIPT = """
import json, pandas, profctl

capture = profctl.load("out.pctl")
events = pandas.DataFrame(capture.events())
spans = events[events.kind == "span"]
rank_1 = spans[spans["rank"] == 1]
typed = pandas.json_normalize(spans[spans.name == "typed"].args.tolist())
nothing = pandas.DataFrame(capture.events(end="1ns"))
print(json.dumps({
    "types": {name: dtype.kind for name, dtype in events.dtypes.items() if dtype.kind in "if"},
    "totals": spans.groupby("name").duration_ns.sum().to_dict(),
    "names": rank_1.name.tolist(),
    "typed": typed.to_dict("records"),
    "nothing": nothing.shape,
}))
"""
NAMES = ["NaN", "007", '=a,"b"\r\n']


def test_events_make_a_data_frame(installed, package_env, torch_python):
    workers = [installed.worker(0), installed.worker(1)]
    capture = installed.recording(workers)
    workers[0].do("one_of_each")
    workers[0].do("spans 1000")
    for name in NAMES:
        workers[1].do(f"named {name.encode().hex()}")
    summary = capture.interrupt().json

    result = Running(installed.spawn([torch_python, "-c", SCRIPT], package_env)).wait()
    assert result.code == 0, result.err
    seen = result.json
    integers = dict.fromkeys(["rank", "start_ns", "duration_ns", "self_ns", "depth"], "i")
    splits = dict.fromkeys(["running_ns", "preempted_ns", "blocked_ns"], "f")
    assert seen["types"] == integers | splits
    assert seen["totals"].keys() >= {"work", "typed", *NAMES}
    assert seen["totals"].items() <= {op["name"]: op["total_ns"] for op in summary["ops"]}.items()
    assert seen["names"] == NAMES
    assert seen["typed"] == [{"int": -3, "uint": 4, "double": 0.5, "bool": True, "text": "five"}]
    assert seen["nothing"] == [0, 15]
