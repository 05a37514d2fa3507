"""`profctl diff` and `profctl check`, on simulated captures and on live ones."""

import codecs
import itertools
import json
import re
import subprocess
from xml.etree import ElementTree

import pytest

from harness.faults import without_sanitizer
from harness.repeats import measured

NASTY = 'a|b <img src=x> `c` *d* [e](f) @g &h ]]> "\x1b[31m\n\x00\ufffe=é'


def generate(lab, name, flags=""):
    program = lab.bin / "tests/support/generate_capture"
    words = f"--ranks 4 --steps 100 --step-ms 20 {flags} -o {name}".split()
    subprocess.run([program, *words], check=True, cwd=lab.folder, stdout=subprocess.DEVNULL)
    return name


def save(lab, name, document):
    (lab.folder / name).write_text(json.dumps(document))
    return name


def outcomes(result):
    return {check["name"]: check["outcome"] for check in result.json["checks"]}


def junit_cases(lab):
    suite = ElementTree.parse(lab.folder / "out.xml").find("testsuite")
    for element, count in [("failure", "failures"), ("error", "errors"), ("skipped", "skipped")]:
        assert len(suite.findall(f"testcase/{element}")) == int(suite.get(count))
    return {case.get("name"): case[0] for case in suite}


@pytest.fixture
def base(lab):
    return generate(lab, "base.pctl", "--allocations")


@pytest.fixture
def slow(lab):
    flags = "--allocations --fault blocked --culprits 2 --where read --size 0.4"
    return generate(lab, "slow.pctl", flags)


@pytest.fixture
def summary(lab, base):
    return lab.run("summary", "--json", base).json


def test_a_regression_exits_with_4_and_names_its_span_in_every_format(lab, base, slow):
    flags = ["--max-regression", "5%", "--markdown", "out.md", "--junit", "out.xml"]
    result = lab.run("check", slow, "--baseline", base, *flags)
    assert result.code == 4
    cases = junit_cases(lab)
    assert [case.tag for case in cases.values()] == ["failure", "system-out"]
    markdown = (lab.folder / "out.md").read_text()
    for text in [result.out, result.err, markdown, cases["regression"].get("message")]:
        assert re.search(r"responsible: read \+[\d.]+ ms on rank 2( \|)?$", text, re.M), text
    assert lab.run("check", slow, "--baseline", base, "--max-regression", "80%").code == 0
    assert lab.run("check", "--baseline", slow, base).code == 0


@without_sanitizer
@pytest.mark.parametrize("topology", ["pytorch", "tensor", "unmarked"])
def test_those_that_wait_are_not_blamed(lab, topology):
    job = f"--ranks 16 --steps 60 --topology {topology}"
    generate(lab, "base.pctl", job)
    generate(lab, "new.pctl", f"{job} --fault compute --culprits 5 --where matmul --size 0.4")
    result = lab.run("check", "new.pctl", "--baseline", "base.pctl", "--json")
    assert result.code == 4
    blamed = [(each["name"], each["worker"]) for each in result.json["responsible"]]
    assert blamed == [("matmul", "rank 5")]

    generate(lab, "new.pctl", f"{job} --fault gc --size 0.4")
    result = lab.run("check", "new.pctl", "--baseline", "base.pctl", "--json")
    assert [(each["name"], each["worker"]) for each in result.json["responsible"]] == [("gc", None)]


def test_diff_gives_intervals_and_a_saved_summary_gives_the_same(lab, base, slow, summary):
    result = lab.run("diff", base, slow, "--json")
    assert (result.code, result.err) == (0, "")
    step = result.json["step_ns"]
    assert 0 < step["low"] < step["change"] < step["high"]
    assert step["change"] == pytest.approx(8e6, rel=0.2)
    (read,) = (op["self_ns"] for op in result.json["ops"] if op["name"] == "read")
    assert read["change"] == pytest.approx(8e6 / 4, rel=0.2)
    peaks = [each["peak_bytes"] for worker in summary["workers"] for each in worker["allocators"]]
    assert result.json["memory_peak_bytes"]["base"] == max(peaks)

    save(lab, "base.json", summary)
    save(lab, "slow.json", lab.run("summary", "--json", "--group-by", "rank", slow).json)
    saved = lab.run("diff", "base.json", "slow.json", "--json")
    assert saved.out.replace(".json", ".pctl") == result.out


def test_several_baselines_widen_the_interval(lab, summary):
    def scaled(factor):
        steps = [ns * factor for ns in summary["per_step"]["batch_step_ns"]]
        per_step = summary["per_step"] | {"batch_step_ns": steps}
        return save(lab, f"{factor}.json", summary | {"per_step": per_step})

    assert lab.run("check", scaled(1.15), "--baseline", scaled(1)).code == 4
    flags = ["--baseline", scaled(0.9), scaled(1), "--baseline", scaled(1.1)]
    result = lab.run("check", scaled(1.15), *flags)
    assert result.code == 3
    assert "against 3 baselines" in result.out
    assert "too noisy" in result.err


def test_budgets(lab, base, slow):
    budgets = ["--max-step-p99=1s", "--max-op=read=5ms", "--max-op=matmul=1s"]
    budgets += ["--max-straggler-cost=10%"]
    assert lab.run("check", base, *budgets).code == 0
    result = lab.run("check", slow, *budgets, "--json")
    assert result.code == 4
    failed = [name for name, outcome in outcomes(result).items() if outcome != "passed"]
    assert failed == ["op:read", "straggler_cost"]
    for budget in ["--max-step-p99=20ms", "--max-memory=1B", "--max-straggler-cost=2ms"]:
        assert lab.run("check", slow, budget).code == 4


def test_what_was_not_measured_fails_even_with_allow_partial(lab, base):
    generate(lab, "short.pctl", "--steps 5")
    generate(lab, "wide.pctl", "--ranks 8")
    for args, words in [
        (["short.pctl", "--baseline", base], "short.pctl has too few whole steps: 5"),
        ([base, "--baseline", "short.pctl"], "short.pctl has too few whole steps: 5"),
        (["short.pctl", "--max-step-p99=1s"], "too few whole steps"),
        (["wide.pctl", "--baseline", base], "8 in wide.pctl and 4 in base.pctl"),
        ([base, "--max-op=typo=1s"], "no span named 'typo'"),
        (["wide.pctl", "--max-memory=1GB"], "capture with --memory"),
        ([base, "--baseline", "absent.json"], "cannot read absent.json"),
    ]:
        result = lab.run("check", *args, "--allow-partial", "--json", "--junit", "out.xml")
        assert (result.code, result.json["outcome"]) == (1, "unmeasured")
        assert words in result.err
        assert words in next(iter(junit_cases(lab).values())).text
    assert lab.run("diff", base, "short.pctl").code == 3


def test_a_partial_file_or_an_undecided_verdict_is_no_pass(lab, base, slow, summary):
    whole = (lab.folder / base).read_bytes()
    (lab.folder / "cut.pctl").write_bytes(whole[:-5])
    summary["verdict"] |= {"status": "undecided", "caveats": ["the clocks are poor"]}
    for args, words in [
        (["cut.pctl", "--baseline", base], "cut.pctl is partial"),
        ([base, "--baseline", "cut.pctl"], "cut.pctl is partial"),
        ([save(lab, "unsure.json", summary), "--max-straggler-cost=5%"], "the clocks are poor"),
    ]:
        for flags, code, element in [([], 3, "error"), (["--allow-partial"], 0, "skipped")]:
            result = lab.run("check", *args, *flags, "--junit", "out.xml")
            assert result.code == code
            assert words in result.err
            assert element in [case.tag for case in junit_cases(lab).values()]
    assert lab.run("check", slow, "--baseline", "cut.pctl").code == 4


def test_summaries_are_read_as_people_keep_them(lab, summary):
    summary["per_step"]["ops"][0]["name"] = "é😀"
    clean = lab.run("diff", save(lab, "kept.json", summary), save(lab, "new.json", summary))
    assert "é😀" in clean.out
    text = json.dumps(summary, indent=4, sort_keys=True, ensure_ascii=False)
    text = text.replace("\n", "\r\n") + "\r\n\r\n"
    for kept in [
        text.encode(),
        text.encode("utf-8-sig"),
        codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        json.dumps(json.loads(text, parse_int=float)).encode(),
    ]:
        (lab.folder / "kept.json").write_bytes(kept)
        assert lab.run("diff", "kept.json", "new.json") == clean
    piped = lab.run(
        "diff", "/dev/stdin", "new.json", under=["sh", "-c", 'cat new.json | "$@"', "-"]
    )
    assert piped.out.replace("/dev/stdin", "kept.json") == clean.out


def test_bad_summaries_are_refused_with_the_cause(lab, base, summary):
    text = json.dumps(summary, indent=2)
    for bad, words in [
        ("", "is empty"),
        (text[: len(text) // 2], "is cut short"),
        (text + "\n" + text, "must hold one document"),
        ("profctl: warning: x\n" + text, "is neither a capture nor"),
        ('{"traceEvents": []}', "is neither a capture nor"),
        ('{"workers":' + "[" * 1_000_000, "is neither a capture nor"),
        ('{"schema": 1, "complete": true, "losses": [], "workers": []}', "is neither a capture"),
        (json.dumps(summary | {"schema": 2}), "upgrade"),
        (text.replace('"per_step"', '"other"'), "has no `per_step`"),
        (text.replace('"batch_step_ns": [', '"batch_step_ns": [1,'), "`batch_step_ns` must be"),
        (text.replace('"p99_ns": ', '"p99_ns": -'), "`p99_ns` must be"),
    ]:
        (lab.folder / "bad.json").write_text(bad)
        result = lab.run("check", base, "--baseline", "bad.json")
        assert result.code == 1
        assert "bad.json" in result.err
        assert words in result.err
    with (lab.folder / "huge.json").open("w") as huge:
        huge.truncate(1 << 36)
    assert "larger than a summary may be" in lab.run("diff", "huge.json", base).err


def test_bad_usage(lab, base):
    for args, words in [
        (["--baseline", base, "--max-regression", "5"], "5% or 500%"),
        (["--baseline", base, "--max-regression", "0.05"], "0.05% or 5%"),
        (["--baseline", base, "--max-regression", "nan%"], "not a percentage"),
        (["--baseline", base, "--max-regression", ""], "not a percentage"),
        (["--max-regression", "5%", "--max-step-p99", "1s"], "needs a --baseline"),
        ([], "nothing to check"),
        (["--max-op", "forward"], "forward=20ms"),
        (["--max-step-p99", "20"], "needs a unit"),
        (["--max-memory", "512"], "not a size"),
        (["--baseline", base, "--junit", f"./{base}"], "one of the inputs"),
        (["--baseline", base, "--json", "--markdown", "-"], "taken by --json"),
    ]:
        result = lab.run("check", base, *args)
        assert (result.code, result.out) == (2, "")
        assert words in result.err
    assert lab.run("diff", base).code == 2
    assert lab.run("check", base, "--baseline", base, "--junit", "absent/out.xml").code == 1


def test_names_stay_text(lab, base, slow):
    text = lab.run("summary", "--json", slow).out.replace('"read"', json.dumps(NASTY))
    (lab.folder / "new.json").write_text(text)
    flags = ["--markdown", "out.md", "--junit", "out.xml"]
    result = lab.run("check", "new.json", "--baseline", base, *flags)
    assert result.code == 4
    shown = r'a|b <img src=x> `c` *d* [e](f) @g &h ]]> "\x1b[31m\x0a\x00'
    assert shown in result.out
    assert shown + r"\ufffe=é" in junit_cases(lab)["regression"].get("message")
    markdown = (lab.folder / "out.md").read_text()
    assert not re.search("[\x00-\x09\x0b-\x1f]", result.out + result.err + markdown)
    unescaped = re.sub(r"\\.|&#8203;", "", markdown)
    assert "img src" in unescaped
    assert not re.search(r"[<>`*\[\]@&]", unescaped)
    assert {line.count("|") for line in unescaped.splitlines()} == {0, 4, 8}


def test_skipped_steps_are_left_out_of_captures_and_saved_summaries_stay_whole(lab):
    def imported(name, warm_up_us):
        starts = [0, *(warm_up_us + 1000 * step for step in range(41))]
        made = [
            {"ph": "X", "name": f"ProfilerStep#{step}", "pid": 1, "ts": start, "dur": end - start}
            for step, (start, end) in enumerate(itertools.pairwise(starts))
        ]
        assert lab.run("import", save(lab, "trace.json", made), "-o", name).code == 0
        return name

    base, new = imported("base.pctl", 1000), imported("new.pctl", 500_000)
    assert lab.run("check", new, "--max-step-p99=2ms").code == 4
    skipped = lab.run("summary", base, "--skip-steps", 1, "--json")
    assert (skipped.column("steps"), skipped.counts) == ([40], {"step": 40})
    for baseline in (base, save(lab, "base.json", skipped.json)):
        flags = ["--baseline", baseline, "--max-step-p99=2ms", "--skip-steps", 1, "--json"]
        result = lab.run("check", new, *flags)
        assert result.code == 0, result.err
        assert [each["steps"] for each in [result.json["run"], *result.json["baselines"]]] == [
            40
        ] * 2
    assert lab.run("diff", base, new, "--skip-steps", 1, "--json").json["run"]["steps"] == 40
    result = lab.run("check", new, "--baseline", base, "--skip-steps", 41)
    assert (result.code, "has 0 whole steps after --skip-steps 41" in result.err) == (1, True)
    assert "and none remains" in lab.run("summary", new, "--skip-steps", 41).out
    assert lab.run("summary", new, "--skip-steps", 0, "--json").column("steps") == [41]
    unequal = lab.run("diff", "base.json", new)
    assert "left 0 steps out of new.pctl and 1 out of base.json" in " ".join(unequal.out.split())


def test_a_straggler_budget_does_not_pass_steps_that_were_not_judged(lab, summary):
    flags = ["--max-straggler-cost=5%", "--json"]
    assert lab.run("check", save(lab, "all.json", summary), *flags).code == 0
    summary["verdict"]["steps"] = 50
    result = lab.run("check", save(lab, "half.json", summary), *flags)
    assert (result.code, outcomes(result)["straggler_cost"]) == (3, "inconclusive")
    assert "only 50 of 100 steps were judged" in result.err


def test_a_straggler_budget_needs_every_worker_and_a_job_that_does_not_hang(lab, summary):
    def outcome(document):
        flags = ["--max-straggler-cost=5%", "--json"]
        return outcomes(lab.run("check", save(lab, "new.json", document), *flags))["straggler_cost"]

    assert outcome(summary | {"findings": [{"kind": "hang", "message": "x"}]}) == "inconclusive"
    summary["workers"][3]["time_use"] = None
    assert outcome(summary) == "inconclusive"


def test_the_cost_in_a_judged_stretch_is_spread_over_all_steps(lab, slow):
    document = lab.run("summary", "--json", slow).json
    document["verdict"]["steps"] = 20
    save(lab, "stretch.json", document)
    assert lab.run("check", "stretch.json", "--max-straggler-cost=4ms").code == 3
    assert lab.run("check", "stretch.json", "--max-straggler-cost=1ms").code == 4


def test_a_memory_budget_passes_only_on_an_upper_bound(lab, base, summary):
    result = lab.run("check", base, "--max-memory=1TiB")
    assert (result.code, "profctl run -o FILE --memory" in result.err) == (3, True)
    for worker in summary["workers"]:
        worker["peak_upper_bound_bytes"] = 2**39
    assert lab.run("check", save(lab, "bounded.json", summary), "--max-memory=1TiB").code == 0
    assert lab.run("check", "bounded.json", "--max-memory=256GiB").code == 3
    summary["workers"][1]["peak_upper_bound_bytes"] = None
    assert lab.run("check", save(lab, "one.json", summary), "--max-memory=1TiB").code == 3


def test_flags_and_preemption_are_read_and_an_older_summary_is_still_a_baseline(lab, slow, summary):
    plain = generate(lab, "plain.pctl")
    result = lab.run("check", slow, "--baseline", plain)
    assert (result.code, "slow.pctl was recorded with --memory" in result.err) == (3, True)

    del summary["categories"]
    for worker in summary["workers"]:
        del worker["cpu_per_step"], worker["peak_upper_bound_bytes"]
    assert lab.run("check", slow, "--baseline", save(lab, "old.json", summary)).code == 4

    document = lab.run("summary", "--json", slow).json
    worker = document["workers"][2]
    half_ns = worker["step_time"]["total_ns"] / 2
    for split, on_lane in [([half_ns, half_ns, 0], None), ([None] * 3, 14e6)]:
        keys = ["running_ns", "preempted_ns", "blocked_ns"]
        worker["step_time"] |= dict(zip(keys, split, strict=True))
        worker["cpu_per_step"] = on_lane and {"running_ns": on_lane, "preempted_ns": on_lane}
        result = lab.run("check", save(lab, "busy.json", document), "--baseline", "old.json")
        assert (result.code, "waiting for a core" in result.err) == (3, True)
        assert "busy.json, a worker ran for up to" in result.out


def test_times_taken_beside_the_callbacks_compiler_neither_pass_nor_fail(lab, base, slow):
    def while_building(capture):
        document = lab.run("summary", "--json", capture).json
        document["workers"][1]["sources"] = [{"name": "pytorch", "method": "building", "note": ""}]
        return save(lab, "building.json", document)

    result = lab.run("check", while_building(slow), "--baseline", base, "--max-step-p99=1s")
    assert (result.code, result.err.count("compiling its PyTorch callback")) == (3, 2)
    assert lab.run("check", slow, "--baseline", while_building(slow)).code == 3
    assert lab.run("check", while_building(base), "--max-memory=1B").code == 4


@pytest.mark.serial
def test_live_steps_that_take_longer_are_caught(lab):
    def compare():
        for name, period_us in [("base.pctl", 5_000), ("new.pctl", 25_000)]:
            worker = lab.worker(0)
            worker.do(f"steps {period_us} 0")
            captured = lab.capture([worker], "--num-steps", 40, "--duration", 30, "-o", name)
            assert captured.code == 0
            save(lab, name.replace("pctl", "json"), captured.json)
            worker.kill()
        return lab.run("check", "new.pctl", "--baseline", "base.json", "--json")

    def check(result):
        assert result.code == 4
        assert [each["name"] for each in result.json["responsible"]] == ["step"]

    assert measured(compare, check).json["run"]["steps"] == 40


def test_time_between_steps_counts_and_a_step_that_never_ended_is_no_pass(lab, base, summary):
    per_step = summary["per_step"]
    (key,) = (name for name in per_step if name.startswith("batch_between"))
    save(
        lab,
        "gap.json",
        summary | {"per_step": per_step | {key: [ns + 4e6 for ns in per_step[key]]}},
    )
    result = lab.run("check", "gap.json", "--baseline", base)
    assert result.code == 4
    assert "with the gap before it" in result.err

    save(lab, "noisy.json", summary | {"verdict": summary["verdict"] | {"noise_cost_ns": 10**6}})
    assert lab.run("check", "noisy.json", "--max-straggler-cost", "2ms").code == 0
    assert lab.run("check", "noisy.json", "--max-straggler-cost", "500us").code == 3

    save(lab, "hung.json", summary | {"verdict": summary["verdict"] | {"cut_step_ns": 10**9}})
    assert lab.run("check", "hung.json", "--max-step-p99", "1s").code == 3
