"""Interpreters that are the ranks of one job, and what their waits name."""

from harness import Interpreter, read_events, wait_until
from pytorch.hooks import hooks_are_on


def run_all(ranks, code):
    for rank in ranks:
        rank.send(code)
    return [rank.result() for rank in ranks]


def start_ranks(lab, python, env, size):
    """Each serves, has the native callback and knows its `rank`. None has a process group yet."""
    ranks = [Interpreter(lab, python, env) for _ in range(size)]
    for number, rank in enumerate(ranks):
        rank.send(f"import profctl, time, torch, torch.distributed as dist; rank = {number}")
    for rank in ranks:
        rank.result()
        rank.serve()
    return ranks


def record(lab, ranks, code, *flags):
    """Runs `code` on all ranks under a capture. Returns the capture's result and its events."""
    wait_until(lambda: not any(map(hooks_are_on, ranks)), "the last capture's hooks are off")
    capture = lab.recording(ranks, *flags)
    wait_until(lambda: all(map(hooks_are_on, ranks)), "the hooks are on")
    try:
        run_all(ranks, code)
    finally:
        result = capture.interrupt()
    assert result.code == 0, result.err
    return result, read_events(lab)


def identity(collective):
    """The arguments by which a wait names `collective`."""
    args = collective.args
    if "peer" not in args:
        return args["group"], args["sequence"]
    return args["group"], args["sequence"], args["peer"], collective.name.endswith("send")


def awaited(wait):
    """The identities that `wait` names."""
    found = []
    for key, value in wait.args.items():
        if key.partition("#")[0] == "group":
            found.append(())
        if found:
            found[-1] += (value,)
    return found
