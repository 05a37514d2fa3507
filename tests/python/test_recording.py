"""span, step, collective and the instants, in a real interpreter under a real capture."""

import collections

import pytest


def by_name(events):
    return {event.name: event for event in events}


def test_blocks_nest_and_keep_their_arguments(record):
    events = by_name(
        record("""
        class Broken:
            def __str__(self): raise ValueError
        outer = profctl.span("outer", n=-3, x=0.5, ok=True, s="é", big=2**70, o=Broken())
        with profctl.step(7), outer:
            with profctl.collective("all_reduce", "dp", 12):
                profctl.marker("mark", name=None)
            profctl.counter("queue", 4)
            with profctl.span("lone \\udc80"):
                pass
        """)
    )
    assert events["step"].args == {"step": 7}
    assert events["outer"].parent == "step"
    assert events["outer"].args == {
        "n": -3,
        "x": 0.5,
        "ok": True,
        "s": "é",
        "big": str(2**70),
        "o": "[str() failed]",
    }
    assert events["all_reduce"].kind == "collective"
    assert events["all_reduce"].args == {"sequence": 12, "group": "dp"}
    assert (events["mark"].parent, events["mark"].args) == ("all_reduce", {"name": "None"})
    assert events["queue"].args == {"value": 4}
    assert events["lone \\udc80"].parent == "outer"


def test_steps_and_collectives_count_while_nothing_records(python, record):
    python.run("""
        @profctl.step
        def train():
            with profctl.collective("barrier"):
                pass
        for _ in range(5): train()
        """)
    events = record("train(); train()")
    assert [event.args["step"] for event in events if event.kind == "step"] == [5, 6]
    assert [event.args["sequence"] for event in events if event.kind == "collective"] == [5, 6]


def test_decorators_made_while_off_keep_what_a_function_is_and_does(python, record):
    python.run("""
        @profctl.span("recursive")
        def factorial(n):
            "Doc."
            return n * factorial(n - 1) if n else 1
        @profctl.span
        def fails(): raise KeyError
        @profctl.span("generator")
        def echo(): return (yield 1)
        @profctl.span("coroutine")
        async def later(): await asyncio.sleep(0); profctl.marker("in coroutine"); return 3
        @profctl.span("async generator")
        async def stream():
            try: yield (yield 1)
            except KeyError: yield "caught"
        class Kind:
            @profctl.span("method")
            def method(self): return self
            @profctl.span("class method")
            @classmethod
            def make(cls): return cls()
        async def use_stream():
            values = stream()
            got = [await anext(values), await values.asend(2), await values.athrow(KeyError())]
            return got + [value async for value in values]
        """)
    events = record("""
        assert (factorial(3), factorial.__name__, factorial.__doc__) == (6, "factorial", "Doc.")
        with contextlib.suppress(KeyError): fails()
        assert list(echo()) == [1]
        assert asyncio.run(later()) == 3
        assert asyncio.run(use_stream()) == [1, 2, "caught"]
        assert isinstance(Kind.make().method(), Kind)
        """)
    once = ["fails", "generator", "coroutine", "async generator", "method", "class method"]
    spans = [event for event in events if event.kind == "span"]
    assert collections.Counter(span.name for span in spans) == {"recursive": 4} | dict.fromkeys(
        once, 1
    )
    assert [span.parent for span in spans[:4]] == ["", "recursive", "recursive", "recursive"]
    assert by_name(events)["coroutine"].holds(by_name(events)["in coroutine"])
    assert not any(span.cut for span in spans)


def test_threads_share_one_scope(record):
    events = record("""
        shared, barrier = profctl.span("shared"), threading.Barrier(4)
        def work():
            for _ in range(200):
                with shared:
                    barrier.wait()
                    profctl.marker("inside")
        threads = [threading.Thread(target=work) for _ in range(4)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        """)
    seen = collections.Counter(
        (event.thread, event.name, event.parent, event.cut) for event in events
    )
    assert {key[1:] for key in seen} == {("shared", "", False), ("inside", "shared", False)}
    assert list(seen.values()) == [200] * 8


@pytest.mark.parametrize(
    "scope",
    ["profctl.span(name)", "wrapped(name)", "profctl.collective(name)", "profctl.step()", "shared"],
)
def test_tasks_that_overlap_each_get_their_own_time(record, scope):
    events = record(f"""
        shared = profctl.span("shared")
        @contextlib.contextmanager
        def wrapped(name):
            with profctl.span(name):
                yield
        async def task(name, go):
            profctl.marker("before " + name)
            with {scope}:
                await go.wait()
                profctl.marker("last in " + name)
            profctl.marker("after " + name)
        async def main():
            gates = {{name: asyncio.Event() for name in "abc"}}
            tasks = {{name: asyncio.create_task(task(name, gates[name])) for name in "abc"}}
            for name in "bac":
                await asyncio.sleep(0)
                gates[name].set()
                await tasks[name]
        asyncio.run(main())
        """)
    marks = {event.name: event.start_ns for event in events if event.kind == "marker"}
    spans = [event for event in events if event.kind != "marker"]
    for name, span in zip("abc", spans, strict=True):
        assert marks[f"before {name}"] <= span.start_ns
        assert marks[f"last in {name}"] <= span.end_ns <= marks[f"after {name}"]


def test_a_wrapped_span_nests_and_a_suspended_generator_cuts_nothing_short(record):
    events = by_name(
        record("""
        @contextlib.contextmanager
        def wrapped():
            with profctl.span("wrapped"):
                yield
        def batches():
            with profctl.span("file"):
                yield
        source = batches()
        with wrapped():
            next(source)
            profctl.marker("first")
        with profctl.span("second"):
            next(source, None)
            profctl.marker("still")
        """)
    )
    assert events["first"].parent == "wrapped"
    assert events["still"].parent == "second"
    assert events["file"].end_ns >= events["second"].start_ns


def test_spans_that_were_open_before_a_capture_are_cut(python, record):
    python.run("""
        blocks, inner = contextlib.ExitStack(), contextlib.ExitStack()
        with profctl.span("over"), profctl.span("over too", n=1):
            pass
        blocks.enter_context(profctl.span("epoch", number=3))
        inner.enter_context(profctl.span("save"))
        """)
    events = by_name(record("inner.close()\nwith profctl.span('write'): pass"))
    assert {name: event.cut for name, event in events.items()} == {
        "epoch": True,
        "save": True,
        "write": False,
    }
    assert events["epoch"].args == {"number": 3}
    assert events["save"].end_ns <= events["write"].start_ns <= events["epoch"].end_ns
    assert [event.name for event in record("pass")] == ["epoch"]
    python.run("blocks.close()")
    assert [event.name for event in record("profctl.marker('later')")] == ["later"]


def test_a_span_that_ends_out_of_order_is_a_loss(installed, python):
    python.serve()
    capture = installed.recording([python])
    python.run("""
        first, second = profctl.span("first"), profctl.span("second")
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None), second.__exit__(None, None, None)
        """)
    result = capture.interrupt()
    assert (result.code, result.column("dropped")) == (3, [1])
    assert "1 spans ended out of order" in result.err


@pytest.mark.parametrize("flags", [(), ("--no-kernel",), ("--no-step",)])
def test_a_collection_is_a_span(record, flags):
    (collection,) = record("gc.collect()", *flags)
    assert (collection.name, collection.args) == ("gc", {"generation": 2})
    assert collection.end_ns > collection.start_ns


def test_allocations_are_charged_to_the_open_span(record):
    events = record(
        """
        with profctl.span("op"): profctl.record_allocation("pool", 4096, 100)
        profctl.record_deallocation("pool", 4096, 100)
        """,
        "--memory",
    )
    assert [(event.parent, event.args["bytes"]) for event in events[1:]] == [
        ("op", 100),
        ("", -100),
    ]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("profctl.span(3)", "TypeError: a span's name must be a str"),
        ("profctl.span()", "TypeError: span takes a name"),
        ("profctl.span('a')(3)", "TypeError: profctl can decorate a function"),
        ("profctl.marker('a', **{str(i): i for i in range(33)})", "at most 32 arguments"),
        ("profctl.step(-1)", "ValueError: a step's number cannot be -1"),
        ("profctl.collective('a', 1)", "TypeError: a group must be a str"),
        ("profctl.record_allocation('a', 1, -1)", "ValueError: a block's size"),
        ("profctl.define_group('a', [-1])", "ValueError: group 'a'"),
        ("profctl.serve(rank=-1)", "ValueError: rank cannot be -1"),
        ("profctl.serve(rank=0, world_size=0)", "ValueError: world_size cannot be 0"),
    ],
)
def test_bad_arguments_are_refused_also_while_off(python, call, error):
    with pytest.raises(AssertionError, match=error):
        python.run(f"import profctl; {call}")


def test_a_scope_can_be_copied_and_pickled(record):
    events = record("""
        import copy, pickle
        for scope in [profctl.span("a", n=1), profctl.step(4), profctl.collective("b", "g", 2)]:
            with pickle.loads(pickle.dumps(copy.deepcopy(scope))): pass
        """)
    assert [event.args for event in events] == [
        {"n": 1},
        {"step": 4},
        {"sequence": 2, "group": "g"},
    ]


def test_a_scope_that_version_0_1_pickled_still_loads(record):
    events = record("""
        import pickle
        saved = ["cprofctl._recording", "remake", "(Vb", "Vg", "I2", "tR."]
        with pickle.loads(chr(10).join(saved).encode()): pass
        """)
    assert [(event.name, event.args) for event in events] == [("b", {"sequence": 2, "group": "g"})]


def test_scopes_that_are_kept_or_nested_deeply_keep_their_names(record):
    events = record("""
        kept = [profctl.span(f"kept {i}") for i in range(40)]
        with contextlib.ExitStack() as stack:
            for i in range(40):
                stack.enter_context(profctl.span(f"nested {i}"))
        for scope in kept:
            with profctl.span("other"), scope: pass
        """)
    names = [event.name for event in events if event.name != "other" and not event.cut]
    assert names == [f"{kind} {i}" for kind in ["nested", "kept"] for i in range(40)]
