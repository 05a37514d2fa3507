"""The library loads into any process, on a machine that has never seen the toolchain."""

import sys

import pytest

from install.tree import (
    CHECKOUT,
    STRICT,
    WORKER_SPANS,
    attempt,
    from_dev,
    serving,
    span_names,
    system_tool,
)


def test_nothing_is_loaded_from_the_toolchain(tree, worker_program, tmp_path):
    with serving(worker_program, LD_BIND_NOW="1") as worker:
        assert span_names(tree.capture(worker, tmp_path)) >= WORKER_SPANS
        mapped = worker.mapped_files()
    assert any(path.is_relative_to(tree.prefix / "lib/profctl") for path in mapped)
    for folder in [sys.prefix, CHECKOUT, from_dev("PROFCTL_TEST_PREFIX")]:
        assert not [path for path in mapped if path.is_relative_to(folder)]


def test_runs_with_the_toolchain_gone(tree, worker_program, tmp_path):
    # In a mount namespace of the command's own, an empty folder covers the whole cache.
    cover = 'mount -t tmpfs none "$0" && exec "$@"'
    unshare = (system_tool("unshare"), "--map-root-user", "--mount")
    hidden = (*unshare, "sh", "-c", cover, from_dev("PROFCTL_CACHE"))
    if (probe := attempt(*hidden, "true")).returncode:
        pytest.skip(f"no mount namespace can be made here: {probe.stderr.strip()}")
    assert attempt(*hidden, "test", "-e", sys.prefix).returncode == 1

    with serving(*hidden, worker_program) as worker:
        assert span_names(tree.capture(worker, tmp_path, wrapper=hidden)) >= WORKER_SPANS


def test_dlopen(tree, tmp_path):
    flags = [*STRICT, *tree.pkg_config("--cflags", "profctl"), "-ldl"]
    program = tree.compile("g++", "dlopen_worker.cc", tmp_path / "worker", *flags)
    with serving(program, tree.library) as worker:
        assert span_names(tree.capture(worker, tmp_path)) == {"loaded_late"}


@pytest.fixture(scope="module")
def grpc_object(tree, tmp_path_factory):
    if attempt(system_tool("pkg-config"), "--exists", "grpc++", "protobuf").returncode:
        pytest.skip("the system has no gRPC and protobuf: install libgrpc++-dev, libprotobuf-dev")
    flags = tree.pkg_config("--cflags", "profctl", "grpc++", "protobuf")
    output = tmp_path_factory.mktemp("grpc") / "worker.o"
    return tree.compile("g++", "grpc_worker.cc", output, "-c", *flags)


@pytest.mark.parametrize("order", ["profctl grpc++ protobuf", "grpc++ protobuf profctl"])
def test_beside_the_systems_grpc_and_protobuf(tree, grpc_object, tmp_path, order):
    libraries = [flag for name in order.split() for flag in tree.pkg_config("--libs", name)]
    program = tree.compile("g++", str(grpc_object), tmp_path / "worker", *libraries)
    (version,) = tree.pkg_config("--modversion", "grpc++")
    with serving(program) as worker:
        assert span_names(tree.capture(worker, tmp_path)) == {f"grpc {version}"}
        loaded = {path.name.partition(".")[0] for path in worker.mapped_files()}
    assert loaded >= {"libgrpc", "libprotobuf", "libpctl_protobuf"}
