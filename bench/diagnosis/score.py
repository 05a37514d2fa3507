"""Decides which answers were right, and makes the rows."""

from collections.abc import Iterator, Sequence

from bench.diagnosis.trial import Trial
from bench.rows import Row

# A fault that costs less than this share of a healthy step need not be found: a pipeline's bubble
# can hide all of it, and the truth's own noise is of that order.
LEAST_PRICE = 0.1
PRICE_TOLERANCE = 0.15


def must_be_found(trial: Trial) -> bool:
    """Depends on the truth alone."""
    truth = trial.truth
    return truth.fault is not None and truth.price_ns >= LEAST_PRICE * truth.healthy_step_ns


def names_innocent_rank(trial: Trial) -> bool:
    fault, finding = trial.truth.fault, trial.answer.finding
    return bool(fault and finding and set(finding["ranks"]) - set(fault.ranks))


def has_right_ranks(trial: Trial) -> bool:
    fault, finding = trial.truth.fault, trial.answer.finding
    if not (fault and finding and finding["ranks"]) or names_innocent_rank(trial):
        return False
    if fault.kind == "rotating":
        return bool(finding["kind"] == "rotating_straggler")
    return sorted(finding["ranks"]) == sorted(fault.ranks)


def has_right_price(trial: Trial) -> bool:
    """A price is right only for the right ranks."""
    finding, price_ns = trial.answer.finding, trial.truth.price_ns
    if not (finding and has_right_ranks(trial)):
        return False
    return bool(abs(finding["cost_ns_per_step"] - price_ns) <= PRICE_TOLERANCE * price_ns)


def remark(trial: Trial) -> str:
    """Says what went wrong, or that the trial was left out. It is empty for a right answer."""
    if trial.answer.status == "failed":
        what = "no summary"
    elif not trial.truth.fault:
        what = "false alarm" if trial.answer.finding else ""
    elif names_innocent_rank(trial):
        what = "innocent rank"
    elif not must_be_found(trial):
        what = "left out, too cheap"
    elif not has_right_ranks(trial):
        what = "wrong ranks or kind" if trial.answer.finding else "not found"
    else:
        what = "" if has_right_price(trial) else "wrong price"
    return what and f"{trial.name}: {what}\n  truth: {trial.truth}\n  said:  {trial.answer}"


class _Counts:
    def __init__(self, trials: Sequence[Trial]) -> None:
        healthy = [trial for trial in trials if not trial.truth.fault]
        judged = list(filter(must_be_found, trials))
        self.healthy, self.faulty = len(healthy), len(trials) - len(healthy)
        self.judged = len(judged)
        self.right = sum(map(has_right_ranks, judged))
        self.priced = sum(map(has_right_price, judged))
        self.innocent = sum(map(names_innocent_rank, trials))
        self.alarms = sum(trial.answer.finding is not None for trial in healthy)
        self.undecided = sum(trial.answer.status == "undecided" for trial in healthy)


def _percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0


def _breakdown(what: str, trials: Sequence[Trial]) -> Row:
    n = _Counts(trials)
    detail = f"{n.right} of {n.judged}; price {n.priced}; innocent {n.innocent}"
    detail += f"; left out {n.faulty - n.judged}"
    if n.healthy:
        detail += f"; false alarms {n.alarms} of {n.healthy}"
    return Row(f"  right ranks first, {what}", _percent(n.right, n.judged), "%", detail)


def rows(trials: Sequence[Trial]) -> Iterator[Row]:
    n = _Counts(trials)
    cheap = (
        f"{n.faulty - n.judged} more were left out, as they cost under {LEAST_PRICE:.0%} of a step"
    )
    yield Row("captures with a fault", n.judged, "", cheap, 100, at_least=True)
    yield Row("captures with none", n.healthy, "", f"{n.undecided} undecided", 50, at_least=True)
    failed = sum(trial.answer.status == "failed" for trial in trials)
    yield Row("captures that gave no summary", failed, "", "", 0)
    for what, count, target in [
        ("the right ranks first", n.right, 97),
        (f"the right ranks, and the price within {PRICE_TOLERANCE:.0%}", n.priced, 90),
    ]:
        detail = f"{count} of {n.judged}"
        yield Row(what, _percent(count, n.judged), "%", detail, target, at_least=True)
    yield Row("an innocent rank first", n.innocent, "", f"of {n.faulty}, with those left out", 0)
    detail = f"{n.alarms} of {n.healthy}"
    yield Row("a finding on a healthy job", _percent(n.alarms, n.healthy), "%", detail, 2)
    for job in sorted({trial.truth.job for trial in trials}):
        yield _breakdown(f"job {job}", [trial for trial in trials if trial.truth.job == job])
    kinds = [(trial.truth.fault.kind, trial) for trial in trials if trial.truth.fault]
    for kind in sorted({kind for kind, _ in kinds}):
        yield _breakdown(f"fault {kind}", [trial for each, trial in kinds if each == kind])


def as_diagnosed(trial: Trial) -> Trial:
    return Trial(f"{trial.name}, by diagnose", trial.truth, trial.diagnosed, trial.diagnosed)


def diagnose_rows(trials: Sequence[Trial]) -> Iterator[Row]:
    n = _Counts([as_diagnosed(trial) for trial in trials])
    detail = f"{n.right} of {n.judged}; price {n.priced}; innocent {n.innocent}"
    yield Row(
        "diagnose: the right ranks first",
        _percent(n.right, n.judged),
        "%",
        detail,
        95,
        at_least=True,
    )
    detail = f"{n.alarms} of {n.healthy}, soon after a fault; {n.undecided} undecided"
    yield Row("diagnose: a finding on a healthy job", _percent(n.alarms, n.healthy), "%", detail)
