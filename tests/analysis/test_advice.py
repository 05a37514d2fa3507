"""The breakdown and the advice, on recordings of real GPU jobs and on simulated ones.

The recordings are of a GPT on one H100, with PyTorch 2.11. The Kineto traces keep only the steps,
the calls, the kernels and the operators of matrix products and attention.
"""

from pathlib import Path

import pytest

from readers.captures import Event, Track, Worker, gpu_stream, off_cpu

RECORDINGS = Path(__file__).with_name("recordings")
US = 1000
MS = 1_000_000


def summary_of(lab, name):
    path = RECORDINGS / name
    if path.suffix != ".pctl":
        assert lab.run("import", path, "-o", lab.output).code == 0
        path = lab.output
    summary = lab.run("summary", "--json", path).json
    assert summary["verdict"]["replay_error"] < 0.03
    assert sum(summary["breakdown"].values()) == summary["verdict"]["mean_step_ns"]
    return summary


def savings(summary):
    return {advice["kind"]: advice["saving_ns_per_step"] for advice in summary["advice"]}


def test_a_slow_loader_comes_before_the_launches_that_it_does_not_hide(lab):
    """The dataset sleeps for 40 ms, and the GPU works for 2.6 ms of the other 37."""
    summary = summary_of(lab, "slow_loader.gpu.pctl")
    assert list(savings(summary)) == ["input", "launch_bound"]
    assert savings(summary)["input"] == pytest.approx(40 * MS, rel=0.05)
    assert summary["breakdown"]["data_ns"] == pytest.approx(40 * MS, rel=0.05)
    assert 20 * MS < savings(summary)["launch_bound"] < 34 * MS
    assert "num_workers" in summary["advice"][0]["message"]


def test_the_text_leads_with_the_answer_and_fits_a_screen(lab):
    lines = lab.run("summary", RECORDINGS / "slow_loader.gpu.pctl").out.splitlines()
    at = lines.index("A step takes 77.4 ms: 53% data, 47% host.")
    assert lines[at + 1].startswith("1. Save about 40.8 ms (53%): the DataLoader runs on the")
    assert "723 small launches a step" in lines[at + 2]
    assert at < next(n for n, line in enumerate(lines) if line.startswith("rank  worker"))
    assert len(lines) <= 40

    whole = lab.run("summary", "--tables", RECORDINGS / "slow_loader.gpu.pctl").out.splitlines()
    assert whole[: at + 3] == lines[: at + 3]
    assert len(whole) > 45


def test_a_collectives_kernel_is_launched_by_the_collective(lab):
    kernels = summary_of(lab, "ddp_slow_gpu.gpu.pctl")["kernels"]
    assert {each["launched_by"] for each in kernels if each["communication"]} == {
        "c10d::allreduce_"
    }


def test_reading_a_value_in_every_layer_costs_little(lab):
    """Under this capture a step takes 55.2 ms, and 51.7 without the reads."""
    summary = summary_of(lab, "item_in_every_layer.gpu.pctl")
    assert savings(summary) == {"device_sync": pytest.approx(3.5 * MS, abs=1 * MS)}
    assert summary["advice"][0]["where"] == "aten::_local_scalar_dense"


def test_a_job_in_fp32_would_save_most_of_its_step(lab):
    """It takes 370 ms, and 51.7 in bfloat16. Its host is 590 ms ahead when the trace begins."""
    summary = summary_of(lab, "fp32.kineto.json.gz")
    assert summary["verdict"]["mean_step_ns"] == pytest.approx(370 * MS, rel=0.03)
    assert savings(summary) == {"precision": pytest.approx(318 * MS, rel=0.2)}
    (gpu,) = summary["workers"][0]["gpus"]
    assert gpu["idle_ns"] < 0.1 * gpu["busy_ns"]


def test_a_busy_gpu_is_near_its_limit(lab):
    summary = summary_of(lab, "gpu_bound.kineto.json.gz")
    assert summary["advice"] == []
    assert summary["breakdown"]["device_ns"] == pytest.approx(0.97 * 51.7 * MS, rel=0.03)
    assert "near its limit" in lab.run("summary", lab.output).out


def test_a_job_that_has_graphs_is_not_told_to_try_them(lab):
    assert "launch_bound" not in savings(summary_of(lab, "cuda_graphs.kineto.json.gz"))


def test_a_capture_without_kernels_names_the_flag_that_would_decide(lab):
    summary = summary_of(lab, "ddp_slow_gpu.default.pctl")
    assert summary["advice"] == []
    assert summary["breakdown"]["waiting_ns"] > 29 * MS
    text = lab.run("summary", RECORDINGS / "ddp_slow_gpu.default.pctl").out
    assert "needs its kernels: capture again with --gpu.\n" in text


def test_the_critical_path_goes_through_the_slow_ranks_gpu(lab):
    assert summary_of(lab, "ddp_slow_gpu.gpu.pctl")["breakdown"]["device_ns"] > 29 * MS


def test_a_hang_gets_no_advice(lab):
    summary = lab.run("summary", "--json", RECORDINGS / "ddp_hang.pctl").json
    assert (summary["breakdown"], summary["advice"]) == (None, [])


def copying_job(pinned):
    """Each step prepares a batch for 6 ms, copies it and launches a kernel of 2 ms."""
    steps, work, now, done = [], [], MS, 0
    for number in range(20):
        step = Event("step", now, kind="step", args=[("step", number)])
        now += 6 * MS
        copy = f"Memcpy HtoD ({'Pinned' if pinned else 'Pageable'} -> Device)"
        launches = [(copy, "gpu_copy", (2 if pinned else 4) * MS), ("gemm", "gpu_kernel", 2 * MS)]
        for name, kind, ns in launches:
            args = [("correlation", len(work) + 1)]
            calls = [Event("cudaLaunch", now, now + 10 * US, [], "gpu_call", args)]
            start = max(now + 10 * US, done)
            done = start + ns
            work.append(Event(name, start, done, [], kind, args))
            if kind == "gpu_copy" and not pinned:
                calls.append(Event("cudaStreamSynchronize", now + 20 * US, done, [], "gpu_call"))
            step.children.append(Event(f"aten::{kind}", now, calls[-1].end, calls))
            now = calls[-1].end + 10 * US
        step.end = now
        steps.append(step)
    return [Worker(0, [Track(steps), gpu_stream(0, 7, work)])]


def test_blocking_copies_are_priced_as_what_pinning_them_gains(summarize):
    flawed, mended = summarize(copying_job(pinned=False)), summarize(copying_job(pinned=True))
    gain_ns = flawed["verdict"]["mean_step_ns"] - mended["verdict"]["mean_step_ns"]
    assert savings(flawed) == {"pageable_copy": pytest.approx(gain_ns, rel=0.1)}
    assert flawed["advice"][0]["where"] == "aten::gpu_copy"
    assert mended["advice"] == []


def host_job(*spans):
    """Ten steps of 20 ms. Each span is a name, a start and an end in ms, and the spans inside."""

    def event(at, name, start, end, *inner):
        return Event(name, at + start * MS, at + end * MS, [event(at, *each) for each in inner])

    starts = range(MS, 201 * MS, 20 * MS)
    return [
        Event("step", at, at + 20 * MS, [event(at, *s) for s in spans], "step", [("step", n)])
        for n, at in enumerate(starts)
    ]


def test_a_collection_inside_a_loader_is_counted_once(summarize):
    steps = host_job(("load_batch", 0, 10, ("gc", 2, 5)), ("save_checkpoint", 12, 14))
    summary = summarize([Worker(0, [Track(steps)])])
    assert list(savings(summary).items()) == [
        ("input", 7 * MS),
        ("gc", 3 * MS),
        ("checkpoint", 1.8 * MS),
    ]


def test_a_checkpoint_is_hidden_only_behind_as_much_work_as_there_is(summarize):
    summary = summarize([Worker(0, [Track(host_job(("save_checkpoint", 0, 15)))])])
    work_ns = summary["verdict"]["mean_step_ns"] - 15 * MS
    assert savings(summary) == {"checkpoint": pytest.approx(work_ns - 1.5 * MS, rel=0.01)}


def test_work_beside_the_steps_gets_no_advice(summarize):
    beside = host_job(("load_batch", 0, 10), ("save_checkpoint", 12, 19))
    spans = [span for step in beside for span in step.children]
    recomputes = host_job(("CheckpointFunction", 0, 10), ("activation_checkpoint", 11, 19))
    assert (
        summarize([Worker(0, [Track(recomputes), Track(spans, "other", tid=42)])])["advice"] == []
    )


def test_names_in_advice_stay_text(lab, summarize):
    summarize([Worker(0, [Track(host_job(("load_batch \x1b[2J", 0, 10)))])])
    text = lab.run("summary", lab.output).out
    assert "steps wait for `load_batch \\x1b[2J`" in text


def pipeline_job(microbatches):
    """Two stages, each with 8 ms of forward and 16 ms of backward work, in GPipe's order."""
    forward, backward = 8 * MS // microbatches, 16 * MS // microbatches
    tracks, now = [[], []], [MS, MS]
    for number in range(20):
        steps = [Event("step", start, kind="step", args=[("step", number)]) for start in now]
        for sender, ns in [(0, forward), (1, backward)]:
            for batch in range(microbatches):
                now[sender] += ns
                ends = [(sender, "send", now[sender]), (1 - sender, "recv", max(now))]
                for rank, name, end in ends:
                    sequence = number * microbatches + batch
                    args = [("group", "pp"), ("sequence", sequence), ("peer", 1 - rank)]
                    start, now[rank] = now[rank], end + 10 * US
                    steps[rank].children.append(
                        Event(name, start, now[rank], [], "collective", args)
                    )
                now[1 - sender] += ns
        for step, end, track in zip(steps, now, tracks, strict=True):
            step.end = end
            track.append(step)
    return [Worker(rank, [Track(steps)]) for rank, steps in enumerate(tracks)]


def test_a_pipelines_bubble_is_priced_as_what_more_microbatches_gain(summarize):
    flawed, mended = summarize(pipeline_job(2)), summarize(pipeline_job(8))
    gain_ns = flawed["verdict"]["mean_step_ns"] - mended["verdict"]["mean_step_ns"]
    assert savings(flawed) == {"pipeline_bubble": pytest.approx(gain_ns, rel=0.1)}
    assert "into 8 microbatches, not 2" in flawed["advice"][0]["message"]
    assert mended["advice"] == []


@pytest.mark.parametrize(
    ("has_gpu", "transfer_ms", "saving_ms", "remedy"),
    [
        (True, 10, 10, "async_op=True"),
        (True, 90, 45, "half as much"),
        (False, 10, 5, "half as much"),
    ],
)
def test_transfers_are_hidden_behind_enough_work_on_a_gpu_and_else_halved(
    summarize, has_gpu, transfer_ms, saving_ms, remedy
):
    def step(number):
        start = MS + number * (30 + transfer_ms) * MS
        end, args = start + (30 + transfer_ms) * MS, [("group", "dp"), ("sequence", number)]
        inside = [Event("all_reduce", start + 30 * MS, end, [], "collective", args)]
        return Event("step", start, end, inside, "step", [("step", number)])

    cuda = [Track([Event("poll", MS, 2 * MS)], "cuda-EvtHandlr", tid=42)] * has_gpu
    tracks = [Track([step(n) for n in range(20)]), *cuda]
    summary = summarize([Worker(rank, tracks) for rank in range(2)])
    assert savings(summary) == {"exposed_communication": pytest.approx(saving_ms * MS, rel=0.1)}
    assert summary["advice"][0]["where"] == "all_reduce"
    assert remedy in summary["advice"][0]["message"]


def test_waits_for_a_cpu_are_advice_only_where_they_matter(summarize):
    def job(preempted_ms):
        def step(number):
            start = MS + number * 20 * MS
            inside = [off_cpu("preempted", start + MS, start + (1 + preempted_ms) * MS)]
            return Event("step", start, start + 20 * MS, inside, "step", [("step", number)])

        return [Worker(0, [Track([step(n) for n in range(20)])])]

    assert savings(summarize(job(8))) == {"cpu_contention": pytest.approx(8 * MS, rel=0.05)}
    assert savings(summarize(job(1))) == {}
