"""What torch.profiler writes today, from two ranks over gloo."""

import collections
import gzip
import json

from harness import read_events

STEPS = 6
JOB = f"""
import sys, time, torch, torch.distributed as dist
from torch.profiler import profile, record_function, schedule, tensorboard_trace_handler

rank, folder = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo", f"file://{{folder}}/store", rank=rank, world_size=2)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batches = iter(torch.utils.data.DataLoader(torch.ones(999, 16), batch_size=8))
with profile(
    schedule=schedule(wait=1, warmup=2, active={STEPS}, repeat=1),
    on_trace_ready=tensorboard_trace_handler(f"{{folder}}/traces", use_gzip=True),
    record_shapes=True, profile_memory=True, with_stack=True,
) as profiler:
    for _ in range({STEPS} + 3):
        with record_function("load_batch"):
            batch = next(batches)
            time.sleep(0.3 * rank)
        model(batch).sum().backward()
        optimizer.step()
        dist.all_reduce(torch.ones(3))
        dist.recv(torch.ones(5), 0) if rank else dist.send(torch.ones(5), 1)
        profiler.step()
dist.destroy_process_group()
"""


def test_a_profilers_folder_gives_every_span_and_the_slow_rank(lab, torch_python, torch_env):
    ranks = [lab.spawn([torch_python, "-c", JOB, rank, lab.folder], torch_env) for rank in range(2)]
    for rank in ranks:
        _, err = rank.communicate(timeout=300)
        assert rank.returncode == 0, err
    traces = [json.loads(gzip.decompress(p.read_bytes())) for p in lab.folder.glob("traces/*")]
    traces.sort(key=lambda trace: trace["distributedInfo"]["rank"])

    result = lab.run("import", lab.folder / "traces", "-o", lab.output, "--json")
    assert result.code == 0, result.err
    assert result.column("spans") == [sum(e["ph"] == "X" for e in t["traceEvents"]) for t in traces]
    assert result.column("steps") == [STEPS] * 2
    finding = result.json["findings"][0]
    assert (finding["ranks"], finding["where"]) == ([1], "load_batch")

    events = read_events(lab)
    found = collections.Counter(
        (e.name, e.args.get("async", False), e.args.get("peer"))
        for e in events
        if e.kind == "collective"
    )
    assert found == {
        ("gloo:all_reduce", True, None): 2 * STEPS,
        ("gloo:all_reduce", False, None): 2 * STEPS,
        ("gloo:send", False, 1): STEPS,
        ("gloo:recv", False, 0): STEPS,
    }
    assert any("float32[8,16]" in e.every("input") for e in events if e.name == "aten::addmm")
    assert any(e.kind == "allocation" and e.name == "cpu" for e in events)
