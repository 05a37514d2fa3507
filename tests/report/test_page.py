"""The report in a real browser. Every test also checks that it logs and requests nothing."""

import re

import pytest

from harness import wait_until
from harness.hangs import hang_of, snapshot_of_hang, start_hanging_job, wait_for_age
from readers.captures import Event, Track, Worker, allocation, sample
from support.gpu_job import GEMM, GpuJob

MS = 1_000_000
CHARTS = ["heat-map", "timeline", "flame-graph", "memory"]
MAX_BYTES = 10_000_000
CTRL = 2


def job(slow="load", frame="parse"):
    """Four ranks and 20 steps. Rank 2 spends 22 ms in `slow`, and the others 2 ms."""
    workers = []
    for rank in range(4):
        steps = []
        for number in range(20):
            start = (10 + 40 * number) * MS
            loaded = start + (22 if rank == 2 else 2) * MS
            inside = [sample(start + MS, frame, "main", cpu=loaded - start)]
            held = [
                allocation(loaded + MS, 64, (rank + 1) * 1000, (rank + 1) * 1000),
                allocation(loaded + 9 * MS, 64, -(rank + 1) * 1000, 0),
            ]
            reduce = [("group", "world"), ("sequence", number)]
            spans = [
                Event(slow, start, loaded, inside, "phase"),
                Event("matmul", loaded, loaded + 10 * MS, held),
                Event("all_reduce", loaded + 10 * MS, start + 36 * MS, [], "collective", reduce),
            ]
            steps.append(Event("step", start, start + 36 * MS, spans, "step", [("step", number)]))
        workers.append(Worker(rank, [Track(steps)]))
    return workers


def after(page, chart, *keys):
    """What a chart says is selected, after some keys."""
    page.focus(f"#{chart} .chart")
    page.press(*keys)
    return page.text(f"#{chart} .readout")


def column(page, section, number):
    return page.texts(f"#{section} td:nth-child({number})")


@pytest.fixture
def page(show, write_capture):
    return show(write_capture(job()))


def test_the_finding_comes_first_and_the_split_bears_it_out(lab, page):
    (finding,) = lab.run("summary", "--json", lab.output).json["findings"]
    assert page.texts("section:first-of-type .sentence") == [finding["message"].replace("`", "")]
    assert column(page, "time-split", 1) == ["◆ rank 2", "rank 0", "rank 1", "rank 3"]
    assert column(page, "time-split", 5) == ["0%", "50%", "50%", "50%"]
    assert "Complete capture: 4 of 4 workers" in page.text("#health")
    assert "Thinned" not in page.text("main")


def test_gpus_kernels_and_streams_are_shown(show, write_capture):
    page = show(write_capture(GpuJob(slow_kernels={GEMM: 2 * MS}).workers()))
    names = column(page, "gpus", 1)
    assert names[:5] == ["◆ rank 2", "rank 0", "rank 1", "rank 3", f"◆ {GEMM}"]
    assert column(page, "gpus", 4)[4] == "aten::mm"
    assert GEMM not in page.text("#ops")
    assert after(page, "timeline").startswith(f"rank 2, GPU 0 stream 7: {GEMM} (gpu_kernel)")


def test_every_view_works_by_keyboard(page):
    reached = set()
    for _ in page.each("a, button, select, .chart", "0"):
        page.press("Tab")
        reached.add(page.evaluate("document.activeElement.closest('.chart')?.parentNode.id"))
    assert reached == {None, *CHARTS}

    assert after(page, "heat-map", "End").startswith("rank 2, step 19: own time 32.0 ms")
    assert after(page, "heat-map", "Home", "ArrowUp", "ArrowRight") == (
        "rank 1, step 1: own time 12.0 ms, step time 36.0 ms"
    )

    assert after(page, "timeline") == "rank 2, main: load (phase), 22.0 ms from 0 ns"
    assert "matmul (span), 10.0 ms from 22.0 ms" in after(page, "timeline", "ArrowRight")
    for key, shown in [
        ("Enter", "11.0 ms of 36.0 ms, from 21.5 ms"),
        ("+", "5.50 ms of 36.0 ms, from 24.3 ms"),
        ("d", "5.50 ms of 36.0 ms, from 25.6 ms"),
        ("Escape", "36.0 ms of 36.0 ms, from 0 ns"),
    ]:
        page.press(key)
        assert page.text("#timeline .range") == shown
    assert after(page, "timeline", "ArrowDown").startswith("rank 2, critical path: host")
    assert after(page, "timeline", "ArrowDown", "ArrowDown").startswith("rank 0, main: all_reduce")

    assert after(page, "flame-graph", "ArrowDown", "Enter", "ArrowDown") == (
        "parse · rank 2: 440 ms · Mean of 3 peers: 40.0 ms"
    )
    page.focus("#flame-graph select")
    page.press("ArrowDown")
    assert after(page, "flame-graph", "ArrowDown", "ArrowDown", "ArrowRight") == (
        "load · rank 2: 22.0 ms · Mean of 3 peers: 2.00 ms"
    )

    assert re.match(r"rank 3 .* Peak 4.00 kB, held by matmul", after(page, "memory"))
    assert re.match(r"rank 1 .*: 0 B. Peak 2.00 kB", after(page, "memory", "ArrowUp", "End"))

    assert column(page, "ops", 1)[:3] == ["all_reduce", "matmul", "◆ load"]
    page.focus("#ops th:nth-child(8) button")
    page.press("Enter")
    assert column(page, "ops", 8) == ["36.0 ms", "24.0 ms", "22.0 ms", "10.0 ms"]
    page.press("Enter")
    assert column(page, "ops", 1) == ["matmul", "◆ load", "all_reduce", "step"]
    assert page.texts("#ops [aria-sort=ascending]") == ["max"]


def test_the_timeline_follows_the_mouse(page):
    page.mouse("mouseMoved", "#timeline canvas", 800, 55)
    assert page.text("#timeline .readout").startswith("rank 2, main: matmul")
    page.mouse("mouseWheel", "#timeline canvas", 112, 55, deltaX=0, deltaY=-100, modifiers=CTRL)
    # Chromium may answer before it has handed a wheel's event to the page.
    wait_until(lambda: not page.text("#timeline .range").startswith("36.0 ms"), "it has zoomed")
    assert page.text("#timeline .range") == "18.0 ms of 36.0 ms, from 0 ns"
    for kind, x in [("mouseMoved", 800), ("mousePressed", 800), ("mouseMoved", 400)]:
        held = {"button": "left", "buttons": 1} if (kind, x) != ("mouseMoved", 800) else {}
        page.mouse(kind, "#timeline canvas", x, 55, **held)
    assert re.fullmatch(r"18.0 ms of 36.0 ms, from 7\.\d+ ms", page.text("#timeline .range"))


def luminance(colour):
    channels = [int(colour[i : i + 2], 16) / 255 for i in (1, 3, 5)]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return sum(c * weight for c, weight in zip(linear, (0.2126, 0.7152, 0.0722), strict=True))


def test_text_is_legible_in_light_and_dark_and_on_a_narrow_screen(page):
    def light(name):
        style = "getComputedStyle(document.documentElement)"
        return luminance(page.evaluate(f"{style}.getPropertyValue('--{name}')"))

    pairs = [(t, b) for t in ["text", "faint", "link", "alert"] for b in ["page", "panel"]]
    pairs += [("text", b) for b in ["span", "span-other", "frame", "collective", "blamed"]]
    pictures = []
    for scheme in ["light", "dark"]:
        page.set_scheme(scheme)
        assert (light("page") > 0.5) == (scheme == "light")
        for pair in [*pairs, ("hot", "cold")]:
            low, high = sorted(map(light, pair))
            assert (high + 0.05) / (low + 0.05) >= 4.5, (scheme, pair)
        pictures += page.each("canvas", "e.toDataURL()")
    assert len(set(pictures)) == 2 * len(CHARTS)

    page.resize(40)
    page.resize(400)
    assert page.each("canvas", "e.height == Math.min(e.parentNode.offsetHeight, 528)") == [True] * 4
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_names_stay_text(show, write_capture):
    markup = "</script><!--<script>document.title='x'</script><img src=x onerror=alert(1)>\"'&amp;"
    name = markup.encode() + b"\0\xff\\" + "\u202e\u2028é".encode()
    shown = markup + r"\x00\xff\\u202e\u2028é"
    workers = job(slow=name, frame=markup)
    workers[0].tracks.append(Track([Event("__proto__", 0, 5)], name=name, tid=42))
    capture = write_capture(workers, unreachable=["<b>gone</b>"])
    page = show(capture.rename(capture.with_name("<i>job.pctl")), code=3)

    assert page.text("h1") == "<i>job.pctl"
    assert f"◆ {shown}" in column(page, "ops", 1)
    assert "__proto__" in column(page, "ops", 1)
    assert shown in page.text("#findings")
    assert shown in after(page, "timeline")
    assert markup in after(page, "flame-graph", "ArrowDown", "ArrowDown")
    assert "The capture is partial" in page.text("#findings")
    assert column(page, "health", 1)[0] == "<b>gone</b>"
    assert page.each("script, img, b, i", "e.tagName") == ["SCRIPT", "SCRIPT"]
    (policy,) = page.each("meta[http-equiv]", "e.content")
    assert policy.startswith("default-src 'none';")
    assert "unsafe" not in policy


def test_a_capture_without_steps_shows_its_spans_and_says_how_to_get_the_rest(show, write_capture):
    spans = [Event("request", MS, 500 * MS, [Event("query", 2 * MS, 302 * MS)])]
    page = show(write_capture([Worker(0, [Track(spans)])]))
    assert "No verdict" in page.text("#findings")
    assert "query (span), 300 ms" in after(page, "timeline", "ArrowDown")
    assert after(page, "flame-graph", "ArrowDown").startswith("request")
    assert column(page, "ops", 1) == ["query", "request"]
    assert "PROFCTL_STEP" in page.text("#heat-map")
    assert "--sample" in page.text("#flame-graph")
    assert "--memory" in page.text("#memory")


def test_an_empty_capture_says_so(show, write_capture):
    page = show(write_capture([Worker(0, [])]), code=3)
    assert "nothing was recorded" in page.text("#health")
    assert "There are no spans" in page.text("#timeline")


def test_a_healthy_job_has_no_culprit(show, generate):
    page = show(generate("--topology", "pytorch", "--samples"))
    assert "No rank holds the job up" in page.text("#findings")
    assert "◆" not in page.text("main")


def test_a_rotating_straggler_is_shown_by_the_rank_whose_turn_it_was(show, generate):
    page = show(generate("--fault", "gc", "--size", 0.5, "--samples"))
    assert "rotating straggler" in page.text("#findings")
    rank = re.match(r"(rank \d+), main: gc", after(page, "timeline"))[1]
    assert after(page, "heat-map").startswith(f"{rank},")
    assert re.fullmatch(f"all spans · {rank}: .* · Mean of 7 peers: .*", after(page, "flame-graph"))


def test_a_stall_survives_thinning(show, generate):
    page = show(generate("--steps", 3000, "--fault", "stall", "--size", 20, "--culprits", 5))
    assert "a column has the longest of 6 steps" in page.text("#heat-map")
    worst = int(page.text("#timeline h2").split()[-1])
    cell = re.match(r"rank 5, the longest of steps (\d+) to (\d+)", after(page, "heat-map"))
    assert int(cell[1]) <= worst <= int(cell[2])


def test_1024_ranks_fit_and_the_culprit_is_in_every_view(show, generate):
    size = ["--ranks", 1024, "--steps", 195, "--samples", "--allocations"]
    page = show(generate(*size, "--fault", "compute", "--size", 0.5, "--culprits", 777))
    assert page.path.stat().st_size < MAX_BYTES
    assert page.evaluate("document.querySelectorAll('*').length") < 2000
    assert "rank 777" in page.text("#findings")
    for chart in ["heat-map", "timeline", "flame-graph"]:
        assert "rank 777" in after(page, chart)
    assert after(page, "memory", *["ArrowUp"] * 40).startswith("◆ rank 777")
    assert "Thinned: 32 of 1,024 workers" in page.text("#timeline")

    assert after(page, "heat-map", "Enter", "ArrowDown").startswith("rank 778,")
    assert "the slowest of 8 ranks" in after(page, "heat-map", "Escape")
    page.focus("#time-split th:nth-child(1) button")
    page.press("Enter")
    assert column(page, "time-split", 1) == [*(f"rank {i}" for i in range(12)), "◆ rank 777"]


def test_deep_traces_with_many_long_names_fit(show, write_capture):
    def tower(number):
        start = number * 1000
        inner = [sample(start + 500, *(f"{number} {i} {'<' * 300}" for i in range(40)))]
        for depth in reversed(range(200)):
            inner = [Event(f"{number} {depth} {'<' * 300}", start + depth, start + 999, inner)]
        return inner[0]

    tracks = [Track([tower(6 * t + i) for i in range(6)], f"t{t}", 41 + t) for t in range(20)]
    page = show(write_capture([Worker(0, tracks)]))
    assert page.path.stat().st_size < MAX_BYTES
    for section in ["timeline", "ops", "flame-graph"]:
        assert "Thinned" in page.text(f"#{section}")
    assert all(name.endswith("<…") for name in column(page, "ops", 1))
    after(page, "timeline", *["ArrowDown"] * 40)
    assert page.each("#timeline .chart", "e.scrollTop")[0] > 0


def test_a_hang_comes_first_and_its_culprit_leads_the_stacks(lab, show):
    ranks = start_hanging_job(lab, ring=True)
    ranks[2].do("read")
    wait_for_age(lab, ranks, 2)
    message = hang_of(snapshot_of_hang(lab, ranks))["message"]
    page = show(lab.output)
    assert page.texts("#findings .sentence")[0] == message.replace("`", "")
    guilty, waiting = page.texts("#stacks summary")[:2]
    assert re.fullmatch(r"◆ rank 2, .*: blocked in read, inside step > load_batch", guilty)
    assert waiting.startswith("ranks 0, 1 and 3, 3 threads")
    assert "job::ReadShard" in page.texts("#stacks details[open]")[0]


def test_a_hang_whose_culprit_is_dead(lab, show):
    ranks = start_hanging_job(lab, ring=True)
    ranks[2].kill()
    snapshot_of_hang(lab, ranks)
    assert "rank 2 does not answer" in show(lab.output, code=3).texts("#findings .sentence")[0]
