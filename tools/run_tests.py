"""Runs every layer of tests, whatever fails, and closes with the count of test cases."""

import argparse
import dataclasses
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from tools.checkout import ROOT, SCRATCH, bazel, bazel_answer, bazel_bin, environment, output_of
from tools.tally import Tally, read_build_events, read_junit

PREFIX = SCRATCH / "test-prefix"
REPORT = SCRATCH / "report"
PYTEST_LIMIT_S = 1800
PYTEST_FOUND_NO_TESTS = 5
CORES = min(len(os.sched_getaffinity(0)), 4)  # More would only wait for the longest file.
PROCESS_TESTS = [
    f"tests/{name}" for name in ["analysis", "docs", "e2e", "install", "python", "tools"]
]
# Under gRPC: those in .bazelrc, and no leak check.
ASAN_OPTIONS = "allow_user_poisoning=0:detect_container_overflow=0:detect_leaks=0"


def build(*flags: str) -> Tally:
    failed = bazel("build", "--keep_going", "--show_result=0", *flags, "//...")
    return Tally(failures=["the build failed"] if failed else [])


def install() -> Tally:
    shutil.rmtree(PREFIX, ignore_errors=True)
    output_of(ROOT / "dev", "install", PREFIX)
    return Tally()


def bazel_test(*args: str) -> Tally:
    REPORT.unlink(missing_ok=True)
    code = bazel(
        "test",
        "--keep_going",
        "--build_tests_only",
        "--show_result=0",
        f"--build_event_json_file={REPORT}",
        *args,
    )
    tally = read_build_events(REPORT)
    return tally.unless_explained(f"Bazel exited with {code}") if code else tally


def pytest_once(*args: str, env: dict[str, str]) -> Tally:
    REPORT.unlink(missing_ok=True)
    # An interrupt, unlike a kill, lets the fixtures stop the processes that they started.
    limit = ["timeout", "--foreground", "--signal=INT", "--kill-after=30", str(PYTEST_LIMIT_S)]
    command = [*limit, sys.executable, "-m", "pytest", f"--junit-xml={REPORT}", *args]
    code = subprocess.call(command, cwd=ROOT, env=env)
    tally = read_junit(REPORT)
    went_well = code in (0, PYTEST_FOUND_NO_TESTS)
    return tally if went_well else tally.unless_explained(f"pytest exited with {code}")


def pytest(
    *folders: str,
    marks: str = "",
    per_core: int = 1,
    flags: tuple[str, ...] = (),
    **variables: str | Path,
) -> Tally:
    """Runs the tests with `marks` against what Bazel built with `flags`.

    Files run side by side, `per_core` on each core, which is 2 where tests mostly wait. The tests
    marked `serial` follow, one at a time.
    """
    variables |= {"PROFCTL_TEST_BIN": bazel_bin(*flags), "PROFCTL_TEST_PREFIX": PREFIX}
    env = os.environ | {name: str(value) for name, value in variables.items()}
    marks += " and " if marks else ""
    side_by_side = [f"--numprocesses={per_core * CORES}", "--dist=loadfile"]
    tally = pytest_once(*side_by_side, "-m", marks + "not serial", *folders, env=env)
    tally += pytest_once("-m", marks + "serial", *folders, env=env)
    if not (tally.passed or tally.skipped or "PYTEST_ADDOPTS" in env):
        return tally.unless_explained("pytest found no tests")
    return tally


def sources_digest() -> str:
    """Changes with any source file and with pytest's options. Empty outside a git clone."""
    if not (ROOT / ".git").exists():
        return ""
    names = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    digest = hashlib.sha256(os.environb.get(b"PYTEST_ADDOPTS", b""))
    for path in sorted(ROOT / name for name in names.split("\0")):
        if path.is_file():
            digest.update(bytes(path) + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def process_tests(everything: bool) -> Tally:
    """The tests that start real processes.

    Bazel does not repeat a test that has passed on the same inputs. Likewise `--all`, when it
    directly follows a plain run that passed on the same sources, takes over that run's report.
    """
    digest = sources_digest()
    kept = SCRATCH / f"passed-{digest}"
    tally = Tally(**json.loads(kept.read_text())) if everything and kept.exists() else None
    for report in SCRATCH.glob("passed-*"):
        report.unlink()
    if tally:
        print("Not repeated: the last ./dev test passed these, and no source has changed since.")
        return tally
    tally = pytest(*PROCESS_TESTS, marks="not slow", per_core=2)
    if digest and not everything and not tally.failures:
        kept.write_text(json.dumps(dataclasses.asdict(tally)))
    return tally


def asan_unit_tests() -> Tally:
    """Leaks are looked for everywhere but under gRPC, which keeps memory to the end."""
    query = "kind(cc_test, rdeps(//tests/..., @profctl_deps//:grpc))"
    with_grpc = bazel_answer("cquery", "--config=asan", "--output=starlark", query).split()
    tally = bazel_test("--config=asan", "--", "//tests/...", *(f"-{test}" for test in with_grpc))
    if with_grpc:
        tally += bazel_test("--config=asan", f"--test_env=ASAN_OPTIONS={ASAN_OPTIONS}", *with_grpc)
    return tally


def asan_process_tests() -> Tally:
    return pytest(
        "tests/e2e",
        per_core=2,
        flags=("--config=asan",),
        PROFCTL_TEST_SANITIZER="asan",
        ASAN_OPTIONS=ASAN_OPTIONS,
    )


def reader_tests() -> Tally:
    return pytest(
        "tests/readers",
        PROFCTL_TEST_TENSORFLOW=environment("tensorflow"),
        PROFCTL_TEST_JAX=environment("jax"),
        PROFCTL_TEST_PERFETTO=environment("perfetto"),
        PROFCTL_TEST_PPROF=environment("pprof"),
        PROFCTL_TEST_GRPCURL=environment("grpcurl") / "bin/grpcurl",
    )


def cluster_tests() -> Tally:
    return pytest(
        "tests/cluster",
        PROFCTL_TEST_CLUSTER=environment("cluster"),
        PROFCTL_TEST_RAY=environment("ray"),
    )


def pythons() -> str:
    """The oldest and the newest interpreter that the package is tested on."""
    return ":".join(f"{environment(name)}/bin/python" for name in ["python310", "python-newest"])


def pytorch_tests() -> Tally:
    cache = SCRATCH / "callback-cache"  # So that the callback is compiled once in each run.
    shutil.rmtree(cache, ignore_errors=True)
    return pytest(
        "tests/pytorch",
        PROFCTL_TEST_CACHE=cache,
        PROFCTL_TEST_PYTORCH=environment("pytorch"),
        PROFCTL_TEST_PYTHONS=pythons(),
        PROFCTL_TEST_TENSORFLOW=environment("tensorflow"),
        PROFCTL_TEST_JAX=environment("jax"),
    )


def layers(everything: bool) -> dict[str, Callable[[], Tally]]:
    plain = {
        "build": build,
        "unit tests": lambda: bazel_test("//tests/..."),
        "install": install,
        "process tests": lambda: process_tests(everything),
    }
    more = {
        "slow tests": lambda: pytest(*PROCESS_TESTS, marks="slow", PROFCTL_TEST_PYTHONS=pythons()),
        "PyTorch": pytorch_tests,
        "outside readers": reader_tests,
        "clusters": cluster_tests,
        "report": lambda: pytest("tests/report"),
        "ASan build": lambda: build("--config=asan"),
        "ASan unit tests": asan_unit_tests,
        "ASan process tests": asan_process_tests,
        "TSan unit tests": lambda: bazel_test(
            "--config=tsan", "--test_tag_filters=tsan", "//tests/..."
        ),
    }
    return plain | more if everything else plain


def run(steps: dict[str, Callable[[], Tally]]) -> int:
    total = Tally()
    times = []
    for name, step in steps.items():
        print(f"\n== {name}", flush=True)
        start = time.monotonic()
        try:
            tally = step()
        except subprocess.CalledProcessError as error:
            tally = Tally(failures=[f"{Path(error.cmd[0]).name} exited with {error.returncode}"])
        tally.failures = [f"{name}: {failure}" for failure in tally.failures]
        total += tally
        times.append(f"{time.monotonic() - start:6.0f} s  {name}")
    total = total.within_repeat_budget()
    notes = [f"REPEATED {name}" for name in total.repeats]
    notes += [f"FAILED {failure}" for failure in total.failures]
    print("", *times, *notes, total, sep="\n")
    return 1 if total.failures else 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev test", description=__doc__)
    parser.add_argument(
        "--all",
        action="store_true",
        help="add sanitizers, PyTorch, outside readers, a browser and slow tests",
    )
    everything = parser.parse_args().all
    SCRATCH.mkdir(parents=True, exist_ok=True)
    with (SCRATCH / "test.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("dev: waiting for another ./dev test in this checkout", file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            sys.exit(run(layers(everything)))
        except KeyboardInterrupt:
            sys.exit(130)


if __name__ == "__main__":
    main()
