"""How --slurm-job and --k8s treat their tools, with stand-ins. tests/cluster has the real ones."""

import os
import signal

import pytest

FLAGS = {"squeue": ["--slurm-job", "12"], "kubectl": ["--k8s", "app=train"]}
each_tool = pytest.mark.parametrize("tool", FLAGS)


@pytest.fixture
def status(lab):
    """Runs `status` with only the given scripts on PATH, so that no real cluster is asked."""
    tools = lab.folder / "tools"
    tools.mkdir()

    def run(flags, scripts, env=None, **options):
        for name, text in scripts.items():
            (tools / name).write_text(f"#!/bin/bash\nPATH='{os.environ['PATH']}'\n{text}\n")
            (tools / name).chmod(0o755)
        env = {"PATH": str(tools)} | (env or {})
        return lab.run("status", "--json", "--timeout", 30, *flags, env=env, **options)

    return run


@pytest.fixture
def host(lab, new_host):
    """An address with one worker of job 12."""
    host = new_host()
    lab.worker(0, listen=host, SLURM_JOB_ID="12")
    return host


@each_tool
def test_a_missing_tool_is_named(status, tool):
    result = status(FLAGS[tool], {})
    assert (result.code, f"{tool} is not on PATH" in result.err) == (1, True)


@each_tool
@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("exit 7", "exited with 7 and gave no cause"),
        ("kill -KILL $$", "was ended by signal 9"),
        (r"printf 'no \e[2Jluck\ntoday\n' >&2; exit 1", r"says: no \x1b[2Jluck today"),
        ("yes x | head -c 100000 >&2; exit 1", "x x ..."),
        ("exec yes", "printed more than 16.8 MB"),
        ("exec yes >&2", "printed more than 16.8 MB"),
        ("echo Welcome", "printed 'Welcome', which is not the format"),
    ],
)
def test_a_tool_that_misbehaves_gives_one_short_line(status, tool, script, words):
    result = status(FLAGS[tool], {tool: script})
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert words in result.err
    assert len(result.err) < 700


@each_tool
def test_a_tool_gets_neither_the_token_nor_the_input(lab, status, tool):
    env = {"PROFCTL_TOKEN": "s3cret", "KUBECONFIG": "mine", "SLURM_CONF": "ours"}
    status(FLAGS[tool], {tool: "env > seen; readlink /proc/self/fd/0 >> seen"}, env)
    seen = (lab.folder / "seen").read_text()
    assert "s3cret" not in seen
    assert {"KUBECONFIG=mine", "SLURM_CONF=ours", "/dev/null"} <= set(seen.splitlines())


def test_a_selector_is_one_word_and_no_option(lab, status):
    selector = "--kubeconfig=x; $(touch made) 'a b'"
    status([f"--k8s={selector}", "--namespace=-x"], {"kubectl": r'printf "%s\n" "$@" > seen'})
    words = (lab.folder / "seen").read_text().splitlines()
    assert (words[:3], words[4:]) == (["get", "pods", f"--selector={selector}"], ["--namespace=-x"])
    assert not (lab.folder / "made").exists()


@pytest.mark.parametrize(
    "job",
    ["", "0", "-1", "--me", "train", "1,2", "1 2", "1_", "1_[1-2]", "1.", "1.x", "4294967308"],
)
def test_what_is_no_job_id_is_bad_usage(status, job):
    flags = [f"--slurm-job={job}"] if job else ["--slurm-job", ""]
    result = status(flags, {})
    assert (result.code, "must be one job's id" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--k8s", " "], "--k8s is empty"),
        (["--k8s", "a=b", "--namespace", ""], "--namespace is ''"),
        (["--k8s", "a=b", "--namespace", "../x"], "--namespace is '../x'"),
    ],
)
def test_an_empty_selector_or_a_bad_namespace_is_bad_usage(status, flags, words):
    result = status(flags, {})
    assert (result.code, words in result.err) == (2, True)


def test_without_sinfo_the_names_of_the_nodes_are_used(status, host):
    squeue = f"echo CLUSTER: far; echo '12|12|RUNNING|{host}|None'"
    result = status(FLAGS["squeue"], {"squeue": squeue, "sinfo": "echo denied >&2; exit 1"})
    assert (result.code, result.column("address")) == (0, [f"{host}:7470"])
    assert "names are used as host names" in result.err
    assert "sinfo says: denied" in result.err


def test_a_wrapper_may_leave_a_process_behind_and_sigchld_may_be_ignored(lab, status, host):
    os.mkfifo(lab.folder / "hold")
    hold = os.open(lab.folder / "hold", os.O_RDWR)
    try:
        result = status(
            FLAGS["kubectl"],
            {"kubectl": f"exec 3< hold; cat <&3 & echo 'a|Running||{host}'"},
            preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN),
        )
    finally:
        os.close(hold)
    assert (result.code, result.column("address")) == (0, [f"{host}:7470"])


def test_many_pods_that_do_not_run_make_a_short_message(status):
    result = status(FLAGS["kubectl"], {"kubectl": "seq -f 'p%g|Pending||' 20000"})
    assert result.code == 1
    assert "pending: p1, p2, p3, p4, p5 and 19995 more" in result.err
