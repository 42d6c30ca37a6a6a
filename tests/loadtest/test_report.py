"""The HTML report, in a real browser."""

import pytest

from asyncengine import Trace
from asyncengine.loadtest.figures import Measurement
from asyncengine.loadtest.report import html_report
from tests.support.browser import chromium
from tests.support.traces import small_trace, step, wide_trace

ROW = 18


@pytest.fixture(scope="module")
def page():
    with chromium() as page:
        yield page


@pytest.fixture
def show(page, tmp_path):
    def show(*traces, title="Title", **window):
        path = tmp_path / "report.html"
        path.write_text(html_report([*map(Measurement, traces)], title=title, subtitle=title), "utf-8")
        page.open(path, **window)
        assert page.problems == []
        return path

    return show


def point(page, seconds, row):
    box = page.box("#timeline")
    return box["x"] + page.evaluate(f"axis.x({seconds})"), box["y"] + (row + 0.5) * ROW


def painted(page, seconds, row):
    """The name of the colour at that place in the timeline."""
    return page.evaluate(f"""{{
        const pen = timeline.canvas.getContext("2d");
        const pixel = pen.getImageData(axis.x({seconds}), {(row + 0.5) * ROW}, 1, 1);
        const hex = "#" + [...pixel.data.slice(0, 3)].map(each => each.toString(16).padStart(2, 0)).join("");
        ["waiting", "queued", "running", "critical", "failed"].find(name => color(name) === hex) ?? null
    }}""")


def hover(page, seconds, row):
    page.mouse("Moved", *point(page, seconds, row))
    return page.text("#tooltip")


def test_each_phase_is_painted_where_it_happened(page, show):
    show(small_trace())
    network, bucket, old, database = range(4)
    assert [painted(page, at, bucket) for at in (5, 15, 25, 35)] == ["running", "queued", "running", None]
    assert painted(page, 25, network) == "critical"
    assert [painted(page, at, old) for at in (15, 45)] == ["queued", "failed"]
    assert [painted(page, at, database) for at in (25, 75)] == ["waiting", "critical"]


def test_hovering_gives_details(page, show):
    show(small_trace())
    details = hover(page, 5, 1)
    assert details.startswith("a.bucket")
    assert all(fact in details for fact in ("Queued10s", "Running20s", "Retries1"))
    page.mouse("Moved", point(page, 15, 0)[0], page.box("#concurrency")["y"] + 20)
    assert page.text("#tooltip").endswith("Running1 of 2Queued2")


def test_filters_narrow_the_rows(page, show):
    show(small_trace())
    page.click("#critical")
    assert page.text("#count") == "2 of 4 steps"
    page.type("#filter", "DATA create")
    assert page.text("#count") == "1 of 4 steps"
    assert hover(page, 50, 0).startswith("a.database")


def test_zooming_and_panning(page, show):
    def view():
        return page.evaluate("[axis.from, axis.to]")

    show(small_trace())
    page.drag(point(page, 20, 6), point(page, 40, 6))
    assert view() == pytest.approx([20, 40], abs=0.2)
    assert painted(page, 25, 1) == "running"
    page.click("#zoom-out")
    assert view() == pytest.approx([10, 50], abs=0.4)
    page.mouse("Wheel", *point(page, 30, 6), deltaX=5000, deltaY=0)
    page.settle()
    assert view() == pytest.approx([60, 100], abs=0.4)
    page.click("#zoom-reset")
    assert view() == [0, 100]


def test_a_sweep_opens_on_the_recommended_run_and_shows_any_other(page, show):
    show(*(wide_trace(20, parallelism) for parallelism in (1, 20, 50)))
    assert page.text("#advice").startswith("Recommended: parallelism 20 (10s)")
    assert page.text("#figures").startswith("Parallelism20Time10s")
    page.click("#settings tr")
    assert page.text("#figures").startswith("Parallelism1Time3m20s")


def test_ten_thousand_rows_can_be_surveyed_scrolled_and_searched(page, show):
    path = show(wide_trace(10_000, 100))
    assert path.stat().st_size < 1_500_000
    assert page.evaluate("document.querySelectorAll('*').length") < 150
    assert page.evaluate("timeline.scroller.scrollHeight === timeline.scroller.clientHeight")
    page.click("#timeline")
    assert 4900 < int(hover(page, 500, 3).split("[")[1].split("]")[0]) < 5100
    page.type("#filter", "[9999]")
    assert page.text("#count") == "1 of 10,000 steps"
    assert painted(page, 995, 0) == "running"


@pytest.mark.parametrize(
    "text",
    [
        'a.b["</script><script>document.body.remove()</script>"]',
        'a.b["<!--<script>"]',
        'a.b["<img src=x onerror=document.body.remove()>&amp;"]',
        'a.b["$script ${data} \\" \u2028 \u65e5\u672c \U0001f600"]',
        "a." + "long" * 2000,
    ],
    ids=["end tag", "comment", "element", "templates and scripts of the world", "long"],
)
def test_an_address_or_title_stays_text(page, show, text):
    path = show(Trace(parallelism=1, steps=(step(text, (0, 1)),)), title=text[:80])
    hover(page, 0.5, 0)
    assert page.text("#tooltip strong") == text
    assert page.text("h1") == text[:80]
    assert page.evaluate("[document.scripts.length, document.images.length]") == [2, 0]
    assert [each["request"]["url"] for each in page.seen("Network.requestWillBeSent")] == [path.as_uri()]


def test_the_policy_lets_nothing_be_loaded(page, show):
    show(small_trace())
    assert page.evaluate("fetch('data:,x').then(() => 'loaded', () => 'refused')") == "refused"


@pytest.mark.parametrize("steps", [(), (step("a.b", (0, 0)),)], ids=["no steps", "no time"])
def test_an_empty_trace_is_drawn_even_in_a_narrow_window(page, show, steps):
    show(Trace(parallelism=1, steps=steps), Trace(parallelism=2, steps=steps), width=360)
    assert page.text("#verdict") == "No step took any time."
    assert "NaN" not in page.evaluate("document.body.innerText")
