import json

from asyncengine import Trace
from asyncengine.loadtest.chrome import chrome_trace
from asyncengine.loadtest.figures import Measurement, recommend
from tests.support.traces import small_trace, step, wide_trace


def test_the_figures_of_a_trace():
    assert Measurement(small_trace()).to_json() == {
        "parallelism": 2,
        "seconds": 100,
        "lower_bound_seconds": 100,
        "critical_path_seconds": 100,
        "work_seconds": 140,
        "steps": 4,
        "steps_per_second": 0.03,
        "slot_use": 0.7,
        "queue_seconds": {"p50": 0, "p90": 30, "p99": 30, "max": 30},
        "throttles": None,
        "retries": 1,
        "failures": 1,
        "skipped": None,
    }


def run(parallelism, seconds, outcome="applied"):
    return Measurement(Trace(parallelism=parallelism, steps=(step("a.b", (0, seconds), outcome=outcome),)))


def test_the_smallest_setting_within_five_percent_is_recommended():
    assert recommend([run(1, 106), run(2, 105), run(3, 100), run(4, 101)]).trace.parallelism == 2


def test_a_run_that_is_quick_because_it_failed_is_not_recommended():
    assert recommend([run(1, 100), run(50, 1, "failed")]).trace.parallelism == 1
    assert recommend([run(1, 100, "failed"), run(50, 1, "failed")]).trace.parallelism == 50


def events(*traces, phase):
    return [each for each in json.loads(chrome_trace(traces))["traceEvents"] if each["ph"] == phase]


def test_chrome_slices_lie_in_slots_and_never_overlap():
    slices = [
        (each["tid"], each["name"], each["ts"], each["dur"]) for each in events(small_trace(), phase="X")
    ]
    assert sorted(slices) == [
        (1, "a.bucket", 0, 10e6),
        (1, "a.bucket", 20e6, 10e6),
        (1, "a.old", 30e6, 20e6),
        (2, "a.database", 40e6, 60e6),
        (2, "a.network", 0, 40e6),
    ]


def test_chrome_counts_the_queue():
    counts = events(small_trace(), phase="C")
    queue = [(each["ts"] / 1e6, each["args"]["steps"]) for each in counts if each["name"] == "queued"]
    assert queue == [(0, 1), (10, 2), (20, 1), (30, 0)]


def test_each_run_of_a_sweep_is_a_chrome_process():
    slices = events(wide_trace(6, 1), wide_trace(6, 3), phase="X")
    assert {(each["pid"], each["tid"]) for each in slices} == {(1, 1), (2, 1), (2, 2), (2, 3)}
