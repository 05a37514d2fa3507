"""What follows from a seed: how profctl is used, and the host's act, exit and confinement."""

import errno
import random
import resource
import signal
from dataclasses import dataclass, field

MIB = 1 << 20


@dataclass(frozen=True)
class Share:
    """What the agent may hold of a limit that it shares with the job."""

    threads: int
    mib: int


IDLE_SHARE = Share(threads=3, mib=64)
# Recording adds threads, 64 MiB for events, and the 64 MiB that glibc reserves, where it can, for
# the heap of each of five threads.
RECORDING_SHARE = Share(threads=8, mib=448)
# The most that the host needs, unless its act is to take all there is.
HOST_THREADS, HOST_MIB = 4, 160

# x86-64's numbers. The agent must be able to do without the first set, whatever a filter does.
OPTIONAL_CALLS = {
    "ptrace": 101,
    "timer_create": 222,
    "unshare": 272,
    "perf_event_open": 298,
    "process_vm_readv": 310,
    "kcmp": 312,
    "bpf": 321,
    "pidfd_getfd": 438,
}
# Without one of these it may refuse to work. They are only ever refused, not punished.
BASIC_CALLS = {
    "socket": 41,
    "bind": 49,
    "accept4": 288,
    "eventfd2": 290,
    "epoll_create1": 291,
    "getrandom": 318,
    "close_range": 436,
}
KILL_PROCESS, KILL_THREAD, TRAP, REFUSE = 0x80000000, 0, 0x30000, 0x50000


def filter_rule(action, calls):
    return f"{action}:{','.join(map(str, calls))}"


@dataclass
class Scenario:
    # "embedded" calls Serve, and "run" is under `profctl run`.
    entry: str
    # "idle", "snapshot", "whole" for `run -o`, or one of CAPTURES.
    watcher: str = "idle"
    act: str = "compute"
    exit: str = "return"
    # The host's other arguments.
    arguments: dict = field(default_factory=dict)
    # Those of prlimit, and "pids" for a cgroup.
    limits: dict = field(default_factory=dict)
    # A seccomp filter that it inherits.
    filter: str = ""
    thread_data_mib: int = 0
    # Whether an embedded library is loaded before main, as a linked one is, or by dlopen.
    linked: bool = True
    # Whether the limits or the filter may keep the agent from working at all.
    starved: bool = False
    # A capture starts "before" or "during" the act. It stops "during" or "after" it, or "never".
    starts: str = "before"
    stops: str = "after"
    sample_hz: int = 1000
    ticks: int = 20

    @property
    def act_starves(self):
        return self.act in ("take_threads", "take_memory", "lock_memory", "lower_limit")

    @property
    def needs_root(self):
        return self.act == "drop_privileges" or bool({"nproc", "memlock"} & set(self.limits))

    @property
    def share(self):
        share = IDLE_SHARE if self.watcher == "idle" else RECORDING_SHARE
        return Share(share.threads, share.mib + share.threads * self.thread_data_mib)


CAPTURES = {"capture": [], "sample": ["--sample"], "all": ["--all"]}
MODES = [
    *((entry, each) for entry in ("embedded", "run") for each in ("idle", *CAPTURES, "snapshot")),
    ("run", "whole"),
]

# Each act of acts.c, and how to draw its arguments.
ACTS = {
    "compute": lambda rng: {},
    "replace_descriptors": lambda rng: {
        "first": rng.choice([0, 3, 3]),
        "by": rng.choice(["close", "close_range"]),
        "data": rng.choice(["files", "memory", "sockets"]),
        "count": rng.randint(280, 400),
    },
    "take_descriptors": lambda rng: {},
    "take_threads": lambda rng: {},
    "take_memory": lambda rng: {"heap": rng.choice([0, 24, 4000])},
    "lock_memory": lambda rng: {},
    "small_stack": lambda rng: {"stack": rng.randint(16, 32) << 10, "room": rng.randint(384, 2048)},
    "fiber": lambda rng: {"room": rng.randint(256, 2048)},
    "sigwait": lambda rng: {
        "signal": int(rng.choice([signal.SIGTERM, signal.SIGPROF, signal.SIGRTMAX]))
    },
    "replace_handlers": lambda rng: {"handler": rng.choice(["own", "default"])},
    "own_timer": lambda rng: {"period_us": rng.randint(500, 5000)},
    "children": lambda rng: {"by": rng.choice(["fork", "spawn"])},
    "churn": lambda rng: {},
    "drop_privileges": lambda rng: {},
    "lower_limit": lambda rng: {
        "resource": rng.choice([resource.RLIMIT_NOFILE, resource.RLIMIT_AS, resource.RLIMIT_FSIZE])
    },
}
# These acts, and the first of the exits, need a thread, memory or a descriptor.
NEEDY_ACTS = {"small_stack", "children", "churn"}
NEEDY_EXITS = [
    *("exit_on_thread", "pthread_exit", "signal_after_main", "signal_in_atexit"),
    *("exec", "daemon", "broken_pipe"),
]
EXITS = [
    *NEEDY_EXITS,
    *("return", "_exit", "quick_exit", "exit_system_call"),
    *("abort", "fault", "signal", "exit_in_handler"),
]


def _is_tight(scenario, rng):
    """Whether to set a limit that the agent may not fit in. The host must then need no more."""
    tight = scenario.act not in NEEDY_ACTS and scenario.exit not in NEEDY_EXITS
    tight &= rng.random() < 0.7
    scenario.starved |= tight
    return tight


def _limit_threads(scenario, rng, kind):
    enough = HOST_THREADS + scenario.share.threads
    tight = _is_tight(scenario, rng)
    scenario.limits[kind] = rng.randint(1, enough) if tight else enough + rng.randint(0, 20)


def _limit_memory(scenario, rng):
    enough = HOST_MIB + scenario.share.mib
    # Below this the host itself does not fit.
    least = 8 + scenario.thread_data_mib
    if _is_tight(scenario, rng):
        scenario.limits["as"] = rng.randint(least * MIB, (least + scenario.share.mib) * MIB)
        scenario.linked = False  # A program that has no room for its own libraries never starts.
    else:
        scenario.limits["as"] = rng.randint(enough * MIB, 4 * enough * MIB)


def _limit_descriptors(scenario, rng):
    """The agent takes none of the job's, so the host may be needy."""
    tight = rng.random() < 0.5
    scenario.starved |= tight
    scenario.limits["nofile"] = rng.randint(8, 64) if tight else rng.randint(256, 1000)


def _add_filter(scenario, rng, actions, calls):
    rule = filter_rule(rng.choice(actions), calls)
    moment = rng.choice(["exec", "exec", "main", "act"])
    if moment == "exec":
        scenario.filter = rule
    else:
        everywhere = int(rng.random() < 0.7)
        scenario.arguments |= {
            "filter": rule,
            "filter_at": moment,
            "filter_all_threads": everywhere,
        }


def _optional_calls(rng):
    return [
        number
        for name, number in OPTIONAL_CALLS.items()
        if name == "perf_event_open" or rng.random() < 0.5
    ]


def _refuse_basic_call(scenario, rng):
    scenario.starved = True
    _add_filter(scenario, rng, _REFUSALS, rng.sample(list(BASIC_CALLS.values()), rng.randint(1, 2)))


def _add_thread_data(scenario, _rng):
    scenario.thread_data_mib = 12


_REFUSALS = [REFUSE | errno.EPERM, REFUSE | errno.ENOSYS]
CONFINEMENTS = {
    "none": lambda s, rng: None,
    "ulimit -u": lambda s, rng: _limit_threads(s, rng, "nproc"),
    "pids cgroup": lambda s, rng: _limit_threads(s, rng, "pids"),
    "ulimit -v": _limit_memory,
    "ulimit -n": _limit_descriptors,
    "small ulimit -s": lambda s, rng: s.limits.update(stack=rng.randint(64, 256) << 10),
    "large ulimit -s": lambda s, rng: s.limits.update(stack=rng.randint(64, 2048) * MIB),
    "thread-local data": _add_thread_data,
    "killing filter": lambda s, rng: _add_filter(s, rng, [KILL_PROCESS], _optional_calls(rng)),
    "trapping filter": lambda s, rng: _add_filter(
        s, rng, [KILL_THREAD, TRAP], _optional_calls(rng)
    ),
    "refusing filter": lambda s, rng: _add_filter(s, rng, _REFUSALS, _optional_calls(rng)),
    # As in a container with the default profile.
    "no perf events": lambda s, rng: setattr(
        s, "filter", filter_rule(_REFUSALS[0], OPTIONAL_CALLS.values())
    ),
    "broken calls": _refuse_basic_call,
}
# So many seeds from 0 have every act, every exit and every confinement in every mode.
COVERING_SEEDS = len(MODES) * max(len(ACTS), len(EXITS), len(CONFINEMENTS))


def deal(choices, seed):
    """Each mode goes through all of `choices` in an order of its own, then through them again."""
    turn, mode = divmod(seed, len(MODES))
    deck, card = divmod(turn, len(choices))
    return random.Random(f"{list(choices)} {mode} {deck}").sample([*choices], len(choices))[card]


def _give_act_its_limit(scenario, rng):
    if scenario.act == "take_descriptors" and "nofile" not in scenario.limits:
        _limit_descriptors(scenario, rng)
    if scenario.act == "take_threads" and not {"nproc", "pids"} & set(scenario.limits):
        _limit_threads(scenario, rng, rng.choice(["nproc", "pids"]))
    if scenario.act == "take_memory" and "as" not in scenario.limits:
        _limit_memory(scenario, rng)
    if scenario.act == "lock_memory":
        scenario.limits["memlock"] = rng.randint(64 << 10, 8 * MIB)


def from_seed(seed):
    rng = random.Random(seed)
    scenario = Scenario(*MODES[seed % len(MODES)], deal(ACTS, seed), deal(EXITS, seed))
    scenario.linked = rng.random() < 0.5
    scenario.starts = rng.choice(["before", "before", "during"])
    scenario.stops = rng.choice(["during", "after", "never", "never"])
    scenario.sample_hz = rng.choice([99, 1000, 1000])
    scenario.ticks = rng.randint(10, 30)
    may_be_last = scenario.exit != "signal_after_main" and rng.random() < 0.3
    fatal = [signal.SIGTERM, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL]
    scenario.arguments = ACTS[scenario.act](rng) | {
        "code": rng.randint(1, 100),
        "killer": int(signal.SIGTERM if scenario.exit == "exit_in_handler" else rng.choice(fatal)),
        "linger_us": 0 if may_be_last else rng.randint(1, 20_000),
        "close_server": int(rng.random() < 0.3),
        # Whether it ends without giving back what it took. The system call ends only one thread.
        "keep": int(scenario.exit not in [*NEEDY_EXITS, "exit_system_call"] and rng.random() < 0.5),
    }
    CONFINEMENTS[deal(CONFINEMENTS, seed)](scenario, rng)
    _give_act_its_limit(scenario, rng)
    return scenario
