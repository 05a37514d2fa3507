"""One process with real PyTorch, captured many times."""

import collections
import itertools
import re
from pathlib import Path

import pytest

from harness import Interpreter, read_events, wait_until
from harness.repeats import measured
from pytorch.hooks import hooks_are_on, recording_with_hooks

MODELS = Path(__file__).with_name("models.py")
PHASES = ["data_loading", "forward", "backward", "optimizer"]


class Job:
    def __init__(self, lab, python):
        self.lab, self.python, self.run = lab, python, python.run

    def record(self, code, *flags, note=""):
        capture = recording_with_hooks(self.lab, self.python, *flags)
        try:
            self.result = self.run(code)
        finally:
            self.capture = capture.interrupt()
        assert self.capture.code == 0, self.capture.err
        (source,) = [
            each for each in self.capture.column("sources")[0] if each["name"] == "pytorch"
        ]
        assert (source["method"], source["note"]) == ("record_function", note)
        self.python.wait_recording(False)
        return read_events(self.lab)


@pytest.fixture(scope="module")
def shared_job(make_installed, tmp_path_factory, torch_python, package_env, built_callback):
    lab = make_installed(tmp_path_factory.mktemp("job"))
    python = Interpreter(lab, torch_python, package_env).serve()
    python.run(f"""
        import gc, runpy, threading, torch
        Training = runpy.run_path({str(MODELS)!r})["Training"]
        Training().steps(1)
        gc.disable()
        """)
    yield Job(lab, python)
    ended = python.wait()
    lab.close()
    assert (ended.code, ended.out) == (0, "")
    assert "profctl" not in ended.err


@pytest.fixture
def job(shared_job):
    shared_job.run("training = Training(); training.steps(2)")
    return shared_job


def of_kind(events, kind):
    return [event for event in events if event.kind == kind]


def test_names_counts_and_shapes_equal_those_of_torch_profiler_which_works_beside_it(job):
    events = job.record(
        """
        with torch.profiler.profile(record_shapes=True) as theirs:
            training.steps(3)
        def tensors(event):
            for shape, kind in zip(event.structured_input_shapes(), event.dtypes()):
                if kind == "TensorList":
                    yield from shape
                elif kind not in ("", "Scalar", "ScalarList"):
                    yield shape
        events = theirs.profiler.kineto_results.events()
        result = [(event.name(), list(tensors(event))) for event in events]
        """,
        "--shapes",
    )

    def shapes(event):
        return [
            [int(n) for n in re.findall(r"\d+", text.partition("[")[2])]
            for text in event.every("input")
        ]

    ours = collections.Counter(
        (event.name, str(shapes(event))) for event in of_kind(events, "span")
    )
    assert ours == collections.Counter((name, str(shapes)) for name, shapes in job.result)
    assert ours["aten::convolution", "[[4, 2, 8, 8], [4, 1, 3, 3], [4]]"] == 3
    assert ours["TanhBackward0", "[[4, 8, 24]]"] == ours["my range", "[]"] == 3
    convolution = next(event for event in events if event.name == "aten::convolution")
    assert convolution.every("output") == ["float32[4,4,3,3]"]


@pytest.mark.serial
def test_the_hooks_are_on_by_the_time_that_a_capture_records(job):
    def capture():
        wait_until(lambda: not hooks_are_on(job.python), "the hooks are off")
        running = job.lab.recording([job.python])
        job.run("torch.ones(1)")
        return running.interrupt()

    def check(result):
        assert result.counts.get("aten::ones") == 1

    measured(capture, check)


def test_a_note_says_so_when_the_hooks_are_late(job):
    wait_until(lambda: not hooks_are_on(job.python), "the hooks are off")
    job.run("profctl._worker._state.hooks._lock.acquire()")
    running = job.lab.recording([job.python])
    job.run("profctl._worker._state.hooks._lock.release()")
    wait_until(lambda: hooks_are_on(job.python), "the hooks are on")
    assert "the first operators may be missing" in running.interrupt().out


def test_the_loss_is_the_same_to_the_bit(job):
    without = job.run("result = Training().steps(5)")
    job.record("result = Training().steps(5)", "--all")
    assert job.result == without
    assert len(set(without)) == 5


@pytest.mark.parametrize("flags", [(), ("--no-kernel",)])
def test_each_step_has_its_phases_though_a_range_is_open_across_its_end(job, flags):
    events = job.record("training.steps(4)", *flags)
    steps = [step for step in of_kind(events, "step") if not step.cut]
    assert [b.args["step"] - a.args["step"] for a, b in itertools.pairwise(steps)] == [1, 1]
    for step in steps:
        assert [phase.name for phase in of_kind(events, "phase") if step.holds(phase)] == PHASES
    assert bool(of_kind(events, "span")) != bool(flags)


def test_only_what_summaries_need_stays_patched_and_no_kernel_subscribes_to_no_operator(job):
    job.run("""
        import ctypes, os
        library = ctypes.CDLL(os.path.dirname(torch.__file__) + "/lib/libtorch_cpu.so")
        def subscribed():
            "at::getStepCallbacks(FUNCTION) begins with a SmallVector, whose size is at byte 8."
            callbacks = (ctypes.c_uint32 * 64)()
            library._ZN2at16getStepCallbacksENS_11RecordScopeE(callbacks, 0)
            return callbacks[2]
        def patched():
            return [
                torch.nn.Module.__dict__["_compiled_call_impl"] is not None,
                type(torch.autograd._engine_run_backward).__name__ != "function",
            ]
        """)
    for flags, subscribed in [((), 1), (("--no-kernel",), 0)]:
        job.record("training.step(); result = subscribed(), patched()", *flags)
        assert job.result == [subscribed, [True, True]]
        wait_until(
            lambda: job.run("result = subscribed(), patched()") == [0, [False, True]], "it is off"
        )


def test_operators_of_a_new_thread_are_recorded(job):
    events = job.record("""
        thread = threading.Thread(target=lambda: torch.ones(3).cumsum(0))
        thread.start(); thread.join()
        torch.ones(3).cumsum(0)
        """)
    assert len({event.thread for event in events if event.name == "aten::cumsum"}) == 2


def test_flops_equal_pytorchs_own_count(job):
    events = job.record("training.step()", "--flops")
    ours = collections.Counter()
    for event in events:
        ours[event.name.removeprefix("aten::")] += event.args.get("flops", 0)
    theirs = job.run("""
        from torch.utils.flop_counter import FlopCounterMode
        with FlopCounterMode(display=False) as counter:
            training.step()
        result = {op.__name__: n for op, n in counter.get_flop_counts()["Global"].items()}
        """)
    for name in ["mm", "addmm", "bmm", "convolution"]:
        assert ours[name] == theirs[name] > 0
    # PyTorch's count ignores groups in a weight's gradient, and the CPU's attention altogether.
    down, up = 2 * (4 * 3 * 3) * (4 * 1 * 3 * 3), 2 * (4 * 3 * 3) * (4 * 8 * 2 * 2)
    assert (ours["convolution"], ours["convolution_backward"]) == (down + up, down + 2 * up)
    product = 2 * (8 * 3) * 8 * 8 * 8
    assert ours["_scaled_dot_product_flash_attention_for_cpu"] == 2 * product
    assert ours["_scaled_dot_product_flash_attention_for_cpu_backward"] == 5 * product


@pytest.mark.parametrize(
    ("code", "flops"),
    [
        ("with torch.autocast('cpu'): a @ b", 2 * 4 * 8 * 16),
        ("torch.vmap(torch.mm)(a.expand(3, 4, 8), b.expand(3, 8, 16))", 3 * 2 * 4 * 8 * 16),
        ("a @ b[:, 0]", 2 * 4 * 8),
        ("torch.zeros(4, 16).addmm_(a, b)", 2 * 4 * 8 * 16),
        ("a.to('meta') @ b.to('meta')", 0),
    ],
)
def test_a_product_counts_once_however_it_is_dispatched(job, code, flops):
    job.run("a, b = torch.ones(4, 8), torch.ones(8, 16)")
    assert sum(event.args.get("flops", 0) for event in job.record(code, "--flops")) == flops


def test_shapes_alone_give_the_rates_that_flops_gives(job):
    events = job.record("training.step()", "--flops")
    job.record("training.step()", "--shapes")
    counted = collections.Counter()
    for row in job.capture.json["rates"]:
        assert not row["on_gpu"] and row["bytes_per_second"] > 0
        counted[row["op"]] += row["flops_per_second"] * row["total_ns"] / 1e9
    for op in ["aten::mm", "aten::addmm", "aten::convolution", "aten::convolution_backward"]:
        stated = sum(event.args.get("flops", 0) for event in events if event.name == op)
        assert counted[op] == pytest.approx(stated) and stated > 0


@pytest.mark.parametrize("causal", [True, False])
def test_a_causal_mask_halves_attention_s_rate(job, causal):
    job.run("q = torch.ones(2, 3, 16, 8, requires_grad=True)")
    attend = f"torch.nn.functional.scaled_dot_product_attention(q, q, q, is_causal={causal})"
    job.record(f"{attend}.sum().backward()", "--shapes")
    flops = [row["flops_per_second"] * row["total_ns"] / 1e9 for row in job.capture.json["rates"]]
    product = 2 * (2 * 3) * 16 * 16 * 8 / (1 + causal)
    assert sorted(flops) == pytest.approx([2 * product, 5 * product])


def test_a_failed_step_keeps_nothing_alive_and_a_retired_optimizer_is_succeeded(job):
    assert job.run("""
        import weakref
        def fail():
            weight = torch.ones(1)
            try: torch.optim.SGD([weight]).step(lambda: 1 / 0)
            except ZeroDivisionError: return weakref.ref(weight)
        weight = fail(); gc.collect()
        result = weight() is None
        """)
    events = job.record("""
        pair = [torch.optim.SGD([torch.ones(1)]) for _ in range(2)]
        for optimizer in pair * 5: optimizer.step()
        """)
    assert len([step for step in of_kind(events, "step") if not step.cut]) == 3


def test_operators_know_their_module_and_their_line(job):
    events = job.record("training.step()", "--modules", "--stack")
    modules = collections.defaultdict(list)
    for event in events:
        modules[event.name].append(event.args.get("module"))
    assert modules["aten::convolution"] == ["Net.down", "Net.up"]
    assert modules["aten::convolution_backward"] == ["Net.up", "Net.down"]
    assert modules["aten::tanh"] == modules["TanhBackward0"] == ["Net.head.1"]
    assert modules["aten::square"] == ["Net"]
    assert set(modules["aten::addcdiv_"]) == {None}
    (tanh,) = [event for event in events if event.name == "aten::tanh"]
    line = next(n for n, text in enumerate(MODELS.read_text().split("\n"), 1) if "tokens =" in text)
    assert tanh.args["source"] == f"{MODELS}:{line}"
    assert "activation.py" in tanh.args["stack"].split("\n")[0]
    assert "job.py:1" in tanh.args["stack"]


def test_allocations_and_frees_between_operators_are_exact(job):
    job.run("old = torch.empty(999)")
    events = job.record(
        """
        a = torch.empty(1000); b = torch.empty(500, dtype=torch.float64); del old, a
        c = torch.empty(10); del b
        """,
        "--memory",
    )
    changes = [(event.args["bytes"], event.parent) for event in of_kind(events, "allocation")]
    assert changes == [
        (4000, "aten::empty"),
        (4000, "aten::empty"),
        (-4000, ""),
        (40, "aten::empty"),
        (-4000, ""),
    ]
    (allocator,) = job.capture.column("allocators")[0]
    assert (allocator["name"], allocator["peak_bytes"], allocator["live_bytes"]) == (
        "cpu",
        8000,
        40,
    )
    assert job.run("result = c.resize_(5000).fill_(1).sum().item(); del c") == 5000


def test_the_cuda_allocators_counts_are_read_at_each_step(job):
    """No GPU is needed to build or test, so a stand-in answers for it."""
    events = job.record(
        """
        from unittest import mock
        counts = {"allocated_bytes": {"all": {"current": 5}},
                  "reserved_bytes": {"all": {"current": 9}}}
        with mock.patch.multiple(torch.cuda, is_initialized=lambda: True, current_device=lambda: 1,
                                 memory_stats_as_nested_dict=lambda device: counts):
            training.steps(2)
        """,
        "--memory",
    )
    assert [(event.name, event.args["value"]) for event in of_kind(events, "counter")] == 2 * [
        ("cuda:1 allocated_bytes", 5),
        ("cuda:1 reserved_bytes", 9),
    ]


def test_several_wrapped_and_failing_optimizers_make_one_step_a_round(job):
    job.run("""
        class Wrapper(torch.optim.SGD):
            def step(self, closure=None):
                return super().step(closure)
        first, second = Wrapper([torch.ones(1)]), torch.optim.SGD([torch.ones(1)])
        first.step(); first.step()
        """)
    events = job.record("""
        try: first.step(lambda: 1 / 0)
        except ZeroDivisionError: pass
        for _ in range(3):
            second.step(); first.step()
        """)
    assert len([step for step in of_kind(events, "step") if not step.cut]) == 2
    phases = [(phase.name, phase.cut) for phase in of_kind(events, "phase")]
    assert phases == [("optimizer", True)] + [("optimizer", False)] * 6


def test_odd_tensors_and_failing_operators_are_harmless(job):
    events = job.record(
        """
        import copy, pickle, warnings
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]).relu()
        torch.ones(2, 2).to_sparse().neg(); torch.ones(2, device="meta").neg()
        try: torch.mm(torch.ones(2), torch.ones(()))
        except RuntimeError: pass
        assert b"profctl" not in pickle.dumps(copy.deepcopy(training.model.head))
        torch.ones(1).cumsum(0)
        """,
        "--all",
    )
    assert [event.parent for event in events if event.name == "aten::cumsum"] == [""]


# What follows changes the process for good.


def test_compiled_code_is_neither_broken_up_nor_compiled_again(job):
    job.run("""
        graphs = []
        def count(graph, inputs):
            graphs.append(graph)
            return graph.forward
        def compile_model(model):
            model.head.register_forward_hook(lambda *args: None)
            return torch.compile(model, backend=count, fullgraph=True)
        """)
    job.record("training = Training(compile_model); training.steps(2)")
    job.run("training.step()")
    events = job.record("training.steps(2)")
    assert job.run("training.step(); result = len(graphs)") == 1
    assert [phase.name for phase in of_kind(events, "phase")] == PHASES * 2


def test_a_compiled_whole_step_has_steps_and_compiles_nothing_of_ours(job):
    job.run("""
        training = Training()
        whole = torch.compile(training.step, backend="eager")
        for _ in range(3): whole()
        frames = torch._dynamo.utils.counters["frames"]
        before = frames["total"]
        """)
    events = job.record(
        """
        with torch.compiler.set_stance("fail_on_recompile"):
            for _ in range(3): whole()
        """,
        "--memory",
    )
    assert job.run("result = frames['total'] - before") == 0
    assert len(of_kind(events, "step")) == 3


def test_an_explicit_step_wins(job):
    job.run("with profctl.step(99): training.step()")
    events = job.record("""
        for number in [100, 101]:
            with profctl.step(number): training.steps(2)
        """)
    assert [step.args["step"] for step in of_kind(events, "step")] == [100, 101]
    assert {phase.parent for phase in events if phase.name == "data_loading"} == {"step"}
