"""Completion, in real shells."""

import os
import pty
import re
import select
import shutil

import pytest

from harness import wait_until

# What is typed before Tab, and the line after it.
CASES = {
    "profctl sna": "profctl snapshot",
    "profctl --vers": "profctl --version",
    "profctl status --hostf": "profctl status --hostfile",
    "profctl capture --no-k": "profctl capture --no-kernel",
    "profctl summary --hostf": "profctl summary --hostf",
    "profctl export x --format perf": "profctl export x --format perfetto",
    "profctl summary --sort=to": "profctl summary --sort=total",
    "profctl summary --json my": r"profctl summary --json my\ job.pctl",
    "profctl stop --hostfile my": r"profctl stop --hostfile my\ job.pctl",
    "profctl stop --job my": "profctl stop --job my",
    "profctl watch -o ou": "profctl watch -o output/",
    "profctl completion z": "profctl completion zsh",
    "profctl run --sample -- mkfif": "profctl run --sample -- mkfifo",
    "profctl run -- cat my": r"profctl run -- cat my\ job.pctl",
}
# Ctrl-T appends the line to a file, and clears it.
SETUP = {
    "bash": """
        source ./script
        keep() { printf '%s\\n' "$READLINE_LINE" >> lines; READLINE_LINE=; }
        bind -x '"\\C-t": keep'
    """,
    "zsh": """
        fpath=($PWD/functions $fpath); autoload compinit; compinit -uD
        keep() { print -r -- $BUFFER >> lines; BUFFER= }
        zle -N keep; bindkey -e; bindkey '^T' keep
    """,
}


@pytest.fixture
def folder(lab):
    for name in ["my job.pctl", "out.txt", "lines"]:
        (lab.folder / name).touch()
    for name in ["output", "functions"]:
        (lab.folder / name).mkdir()
    return lab.folder


def script(lab, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    result = lab.run("completion", shell)
    assert (result.code, result.err) == (0, "")
    return result.out


@pytest.mark.parametrize(("shell", "flag"), [("bash", "--norc"), ("zsh", "-f")])
def test_tab_on_a_terminal(lab, folder, shell, flag):
    (folder / ("script" if shell == "bash" else "functions/_profctl")).write_text(
        script(lab, shell)
    )
    (folder / "setup").write_text(SETUP[shell] + "\nPS1=ready\n")
    ours, theirs = pty.openpty()
    env = {"HOME": str(folder), "TERM": "xterm", "PATH": "/usr/bin:/bin", "INPUTRC": "/dev/null"}
    lab.spawn(
        ["setsid", "-c", shutil.which(shell), flag, "-i"],
        env,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    )
    shown = bytearray()

    def read():
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 65536))
        return shown

    def lines():
        read()
        return [line.rstrip(" =") for line in (folder / "lines").read_text().split("\n")[:-1]]

    os.write(ours, b"source ./setup\n")
    wait_until(lambda: b"ready" in read(), "the shell has its prompt")
    for done, typed in enumerate(CASES):
        os.write(ours, f"{typed}\t\x14".encode())
        wait_until(lambda done=done: len(lines()) > done, f"'{typed}' is completed")
    assert [line.rstrip("/") for line in lines()] == [line.rstrip("/") for line in CASES.values()]
    os.close(ours)
    os.close(theirs)


def test_fish(lab, folder):
    (folder / "script").write_text(script(lab, "fish"))
    (folder / "functions/profctl").touch(0o755)
    program = "source ./script; for typed in $argv; complete -C $typed; echo .; end"
    env = {"HOME": str(folder), "PATH": f"{folder}/functions:/usr/bin:/bin"}
    out = lab.spawn([shutil.which("fish"), "-N", "-c", program, *CASES], env).communicate()[0]
    for (typed, line), offers in zip(CASES.items(), re.split(r"(?m)^\.\n", out)[:-1], strict=True):
        word = line[typed.rindex(" ") + 1 :].replace("\\", "")
        offered = [offer.split("\t")[0] for offer in offers.splitlines()]
        assert offered[:1] == ([] if line == typed else [word]), typed


def test_every_command_and_flag_of_the_help_is_offered(lab, folder):
    (folder / "script").write_text(script(lab, "bash"))

    def offered(*words):
        program = 'source ./script; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1));'
        program += '_profctl profctl "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
        return set(lab.spawn(["bash", "-c", program, "-", "profctl", *words]).stdout.read().split())

    commands = set(re.findall(r"(?m)^  ([a-z]+)  ", lab.run("--help").out))
    assert offered("") == commands > {"capture", "completion"}
    for command in commands:
        heads = re.findall(r"(?m)^ {2,10}(-.*?)(?: [A-Z:]|$)", lab.run(command, "--help").out)
        assert offered(command, "--") == set(re.findall(r"--[\w-]+", " ".join(heads))), command


def test_an_unknown_shell_is_refused(lab):
    result = lab.run("completion", "csh")
    assert (result.code, result.out, "bash,zsh,fish" in result.err) == (2, "", True)
