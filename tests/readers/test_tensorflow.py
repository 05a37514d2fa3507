"""The RunMetadata export, as TensorFlow reads it. The tests share one capture, a worker each."""

import pytest

from readers.captures import (
    WALL_NS,
    Event,
    Track,
    Unsigned,
    Worker,
    allocation,
    gpu_stream,
    tied_spans,
    walk,
)
from readers.tensorflow_view import Op

ARGS = [("step", 7), ("shape", "(3, 4) = x"), (b"\xff", 0.5)]
STEP = Event("step", 1000, 90_000, [Event("aten::mm", 2500, 2550)], kind="step", args=ARGS)
TIED = tied_spans(2, unit=350)
TITLES = {
    b"two words": "two words",
    b"f(x, y)": "f(x, y)",
    b"operator()": "operator()",
    b"a = b": "a =\u00a0b",
    b"= a = = b =": "=\u00a0a =\u00a0= b =",
    b'"two"\nlines': '"two"\\x0alines',
    b"nul\0bad\xff": "nul\\x00bad\\xff",
    "é😀".encode(): "é😀",
}
WORKERS = [
    Worker(0, [Track([STEP]), Track([Event("copy", 500)], "copies", tid=0)]),
    Worker(1, [Track([STEP, Event("saved", 95_000, kind="marker")])], offset=10**10, dropped=12),
    Worker(1, [Track(TIED)], offset=-(10**10)),
    Worker(-1, [Track([Event(name, i, i + 1) for i, name in enumerate(TITLES)])]),
]
DEVICES = [
    "rank 0 (host0, pid 41)",
    "rank 1 (host1, pid 41)",
    "rank 1 (host2, pid 41)",
    "host3:7470 (host3, pid 41)",
    "down:7470",
]


@pytest.fixture(scope="module")
def view(write_capture, export, tensorflow):
    capture = write_capture(WORKERS, unreachable=["down:7470"])
    return tensorflow(export(capture, "runmetadata", partial=True))


def ops(view, worker):
    return [op for op in view.ops if op.device == DEVICES[worker]]


def micros(time):
    return (WALL_NS + time) // 1000


def test_a_device_for_each_worker_and_a_node_for_each_span(view):
    counts = [3, 2, len(list(walk(TIED))), len(TITLES), 0]
    assert [device["device"] for device in view.devices] == DEVICES
    assert [len(device.get("node_stats", [])) for device in view.devices] == counts
    assert [len(ops(view, worker)) for worker in range(5)] == counts


def test_timeline_lines_up_skewed_workers(view):
    inputs = ["step=7", "shape=[3,\u00a04] =\u00a0x", "\\xff=0.5"]
    for worker in (0, 1):
        assert ops(view, worker)[:2] == [
            Op("aten::mm", micros(2500), 0, DEVICES[worker], []),
            Op("step", micros(1000), 89, DEVICES[worker], inputs),
        ]


def test_nanoseconds_and_threads(view):
    device = view.devices[0]
    tiny, step, copy = device["node_stats"]
    assert tiny["node_name"] == "aten::mm"
    assert int(tiny["all_start_nanos"]) == WALL_NS + 2500
    assert int(tiny["all_end_rel_nanos"]) == int(tiny["op_end_rel_nanos"]) == 50
    threads = [device["thread_names"][str(node["thread_id"])] for node in (tiny, step, copy)]
    assert threads == ["main (tid 41)", "main (tid 41)", "copies"]


def test_a_span_that_never_ended_is_marked(view):
    assert ops(view, 0)[2].inputs == ["cut=end"]


def test_microseconds_keep_the_nesting(view):
    edges = {op.title: (op.start, op.start + op.duration) for op in ops(view, 2)}
    for event, parent in walk(TIED):
        start, end = edges[event.name]
        assert (start, end) == (micros(event.start), micros(event.end))
        if parent:
            assert edges[parent.name][0] <= start <= end <= edges[parent.name][1]


def test_titles_of_awkward_names(view):
    assert [op.title for op in ops(view, 3)] == list(TITLES.values())
    assert [node["node_name"] for node in view.devices[3]["node_stats"]] == [
        name.decode(errors="backslashreplace") for name in TITLES
    ]


def test_losses_and_clock_errors_are_in_the_session(view):
    notes = view.message["session_metadata"]["name"]
    assert f"{DEVICES[1]}: clock error at most " in notes
    assert "loss: rank 1: 12 events were dropped" in notes
    assert "loss: down:7470: the connection was refused" in notes


def test_all_seventeen_fields_of_an_op(write_capture, export, tensorflow):
    def block(key, address, size):
        return [(key, "cpu"), ("address", Unsigned(address)), ("bytes", size)]

    def description(address, size):
        sizes = {"requested_bytes": str(size), "allocated_bytes": str(size)}
        return {**sizes, "allocator_name": "cpu", "ptr": str(address)}

    detail = [("scheduled_ns", -4000), ("compute_start_ns", 2000), ("compute_end_ns", 7000)]
    detail += [("output", "float32[4,-1]"), *block("output_block", 64, 96)]
    detail += [*block("reference", 32, 8), ("temporary_bytes", 20), ("persistent_bytes", 96)]
    inside = [
        allocation(11_000, 64, 96, 96),
        allocation(12_000, 16, 20, 116),
        allocation(13_000, 16, -20, 96),
    ]
    types = {
        "bfloat16": "BFLOAT16",
        "float64": "DOUBLE",
        "float16": "HALF",
        "int64": "INT64",
        "bool": "BOOL",
        "uint8": "UINT8",
        "complex128": "COMPLEX128",
        "uint4": "UINT4",
    }
    events = [
        Event("mm", 10_000, 20_000, inside, args=detail),
        Event(
            "cast",
            30_000,
            40_000,
            [allocation(35_000, 64, -96, 0)],
            args=[("output", f"{name}[]") for name in types],
        ),
    ]
    view = tensorflow(export(write_capture([Worker(0, [Track(events)])]), "runmetadata"))

    node, cast = view.devices[0]["node_stats"]
    assert len(node) == 17
    assert node.pop("timeline_label").startswith("mm = mm(scheduled_ns=-4000, ")
    records = [(11_000, 96), (12_000, 20), (13_000, -20), (35_000, -96)]
    assert node == {
        "node_name": "mm",
        "thread_id": 1,
        "scheduled_nanos": str(WALL_NS + 6000),
        "scheduled_micros": str(micros(6000)),
        "all_start_nanos": str(WALL_NS + 10_000),
        "all_start_micros": str(micros(10_000)),
        "op_start_rel_nanos": "2000",
        "op_start_rel_micros": "2",
        "op_end_rel_nanos": "7000",
        "op_end_rel_micros": "7",
        "all_end_rel_nanos": "10000",
        "all_end_rel_micros": "10",
        "memory": [
            {
                "allocator_name": "cpu",
                "total_bytes": "116",
                "peak_bytes": "116",
                "live_bytes": "96",
                "allocator_bytes_in_use": "96",
                "allocation_records": [
                    {"alloc_micros": str(micros(time)), "alloc_bytes": str(size)}
                    for time, size in records
                ],
            }
        ],
        "output": [
            {
                "tensor_description": {
                    "dtype": "DT_FLOAT",
                    "shape": {"dim": [{"size": "4"}, {"size": "-1"}]},
                    "allocation_description": description(64, 96),
                }
            }
        ],
        "referenced_tensor": [description(32, 8)],
        "memory_stats": {"temp_memory_size": "20", "persistent_memory_size": "96"},
    }
    assert "memory" not in cast
    assert [
        (each.get("slot", 0), each["tensor_description"]["dtype"]) for each in cast["output"]
    ] == [(slot, f"DT_{name}") for slot, name in enumerate(types.values())]
    assert [(time, args) for time, args in view.memory if "cpu" in args] == [
        (micros(10_000), {"cpu": 96}),
        (micros(20_000), {"cpu": 0}),
    ]


def test_each_gpu_stream_is_a_device_and_kernels_keep_their_names(
    write_capture, export, tensorflow
):
    name = "void at::native::add<float>(int, float*)"
    streams = [
        gpu_stream(1, 7, [Event(name, 5000, 9000, kind="gpu_kernel")]),
        gpu_stream(0, 20, [Event("Memcpy HtoD", 2000, 3000, kind="gpu_copy")]),
    ]
    workers = [Worker(rank, [*streams, Track([Event("host", 1000, 2000)])]) for rank in range(2)]
    seen = tensorflow(export(write_capture(workers), "runmetadata"))
    assert seen.ops == [
        op
        for device in DEVICES[:2]
        for op in [
            Op("host", micros(1000), 1, device, []),
            Op("Memcpy HtoD", micros(2000), 1, f"{device} GPU 0 stream 20", []),
            Op(name, micros(5000), 4, f"{device} GPU 1 stream 7", []),
        ]
    ]
