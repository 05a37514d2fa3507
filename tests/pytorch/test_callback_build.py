"""How the native callback comes to be, and what a capture is without it."""

import itertools
import os
import shutil
from pathlib import Path

import pytest

from harness import Interpreter, read_events, wait_until
from harness.faults import delivered
from harness.repeats import measured
from harness.users import STRANGER
from pytorch.hooks import recording_with_hooks
from pytorch.ranks import run_all, start_ranks

MODELS = Path(__file__).with_name("models.py")
START = f"import runpy; training = runpy.run_path({str(MODELS)!r})['Training'](); training.step()"


def source_of(result):
    return [
        next(each for each in sources if each["name"] == "pytorch")
        for sources in result.column("sources")
    ]


def descriptors_of(pid):
    return Path(f"/proc/{pid}/fd").iterdir()


def test_without_a_compiler_there_are_steps_and_phases_and_the_capture_says_what_is_missing(
    installed, torch_python, package_env
):
    env = package_env | {"XDG_CACHE_HOME": str(installed.folder), "PATH": "/nonexistent", "CXX": ""}
    python = Interpreter(installed, torch_python, env).serve()
    python.run(START)
    for flags, code in [((), 0), (("--shapes",), 3)]:
        capture = recording_with_hooks(installed, python, *flags)
        python.run("training.steps(3)")
        result = capture.interrupt()
        python.wait_recording(False)
        (source,) = source_of(result)
        assert (result.code, source["method"]) == (code, "python_hooks")
        assert "operators" in source["note"] and "no C++ compiler" in source["note"]
        assert result.column("steps") == [2]
        phases = {event.name for event in read_events(installed) if event.kind == "phase"} - {"gc"}
        assert phases == {"data_loading", "forward", "backward", "optimizer"}
    assert "report_input_shapes" in result.err


def test_without_a_compiler_ranks_that_wait_unseen_are_not_healthy(
    installed, torch_python, package_env
):
    env = package_env | {"XDG_CACHE_HOME": str(installed.folder), "PATH": "/nonexistent", "CXX": ""}
    ranks = start_ranks(installed, torch_python, env, 2)
    store = f"file://{installed.folder}/store"
    run_all(ranks, f"dist.init_process_group('gloo', {store!r}, rank=rank, world_size=2)")
    capture = installed.recording(ranks)
    run_all(
        ranks,
        """
        for number in range(8):
            with profctl.step(number):
                time.sleep(0.02 * rank)
                dist.barrier()
        """,
    )
    verdict = capture.interrupt().json["verdict"]
    assert verdict["status"] != "healthy"
    assert "native callback" in " ".join(verdict["caveats"])


@pytest.mark.usefixtures("built_callback")
@pytest.mark.serial
def test_eight_ranks_build_once_and_train_meanwhile(installed, torch_python, package_env):
    """The compiler here waits until it is let go, and then gives what the real one built."""
    cache = Path(package_env["XDG_CACHE_HOME"], "profctl/pytorch")
    built = max(cache.glob("*.so"), key=lambda path: path.stat().st_mtime)
    own_cache = installed.folder / "profctl/pytorch"
    own_cache.mkdir(parents=True)
    (own_cache / built.name).write_text("what a full disk left")
    compiler = installed.folder / "compiler"
    compiler.write_text(
        "#!/bin/bash\necho >>calls; until [[ -e go ]]; do sleep 0.05; done\n"
        f'cp {built} "${{@: -1}}"\n'
    )
    compiler.chmod(0o755)
    env = package_env | {"XDG_CACHE_HOME": str(installed.folder), "CXX": str(compiler)}
    python = Interpreter(installed, torch_python, env)
    # They are forked after the import, which saves seven of those.
    addresses = python.run("""
        import multiprocessing, profctl, threading, torch
        optimizer = torch.optim.SGD([torch.ones(1)])
        context = multiprocessing.get_context("fork")
        together, ports = context.Barrier(8), context.SimpleQueue()
        def train():
            together.wait()
            ports.put(profctl.serve("127.0.0.1:0").port)
            while not threading.Event().wait(0.02):
                torch.ones(1); optimizer.step()
        for _ in range(8): context.Process(target=train, daemon=True).start()
        result = [f"127.0.0.1:{ports.get()}" for _ in range(8)]
        """)

    def two_steps():
        return delivered(installed.capture(addresses, "--duration", 30, "--num-steps", 2))

    def has_every_operator(result):
        assert result.counts.get("aten::ones", 0) >= 16

    try:
        early = two_steps()
        assert early.column("steps") == [2] * 8
        assert all("still being built" in source["note"] for source in source_of(early))
        assert {source["method"] for source in source_of(early)} == {"building"}
        for pid in python.run("result = [each.pid for each in multiprocessing.active_children()]"):
            assert not any(each.resolve().parent == own_cache for each in descriptors_of(pid))
        (installed.folder / "go").touch()
        wait_until(
            lambda: not any(source["note"] for source in source_of(installed.capture(addresses))),
            "every rank has the callback",
        )
        measured(two_steps, has_every_operator)
    finally:
        (installed.folder / "go").touch()
        python.wait()
    assert (installed.folder / "calls").read_text() == "\n"
    assert {path.suffix for path in own_cache.iterdir()} == {".so", ".lock"}


def test_a_failed_build_names_its_log(installed, torch_python, package_env):
    env = package_env | {"XDG_CACHE_HOME": str(installed.folder), "CXX": shutil.which("false")}
    with pytest.raises(
        AssertionError, match=r"Error: .*false could not build it, and .*\.log says why"
    ):
        Interpreter(installed, torch_python, env).run(
            "import profctl; profctl.build_pytorch_callback()"
        )


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_loads_no_library_that_another_user_could_have_put_there(
    installed, torch_python, package_env
):
    """A harmless library stands in for the callback, and only a private one may be loaded."""
    python = Interpreter(installed, torch_python, package_env | {"CXX": shutil.which("false")})
    name = python.run("""
        import contextlib, os, profctl
        from profctl._pytorch import build, cache
        cache._SHARED_FOLDERS.clear()
        def loads(home, temporary, library):
            os.environ.update(XDG_CACHE_HOME=home, TMPDIR=temporary)
            with contextlib.suppress(profctl.Error, AttributeError):
                profctl.build_pytorch_callback()
            return library in open("/proc/self/maps").read()
        result = build._key() + ".so"
        """)
    changes = {
        "private": lambda path: None,
        "owned": lambda path: os.chown(path, STRANGER, -1),
        "group": lambda path: path.chmod(0o775),
        "world": lambda path: path.chmod(0o757),
    }
    for place, change, level in itertools.product(["home", "temporary"], changes, range(3)):
        base = installed.folder / f"{place}-{change}-{level}"
        library = base / ("profctl/pytorch" if place == "home" else "profctl-0") / name
        library.parent.mkdir(parents=True)
        shutil.copy(installed.bin / "preload/libprofctl_preload.so", library)
        changes[change]([library, library.parent, base][level])
        folders = [str(base), "/dev/null"][:: 1 if place == "home" else -1]
        loaded = python.run(f"result = loads(*{folders}, {str(library)!r})")
        assert loaded == (change == "private"), base.name


@pytest.mark.usefixtures("built_callback")
def test_an_exit_under_a_capture_is_clean(installed, torch_python, package_env):
    python = Interpreter(installed, torch_python, package_env).serve()
    python.run(START)
    capture = recording_with_hooks(installed, python, "--all")
    python.send(
        "training.steps(3); kept = training.model(next(training.batches)[0]); raise SystemExit(7)"
    )
    ended, result = python.wait(), capture.wait()
    assert (ended.code, ended.err) == (7, "")
    assert result.counts["aten::tanh"] == 4
