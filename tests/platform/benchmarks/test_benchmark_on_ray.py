import pytest

from raycipe.benchmarks.run import benchmark
from raycipe.storage.location import locate

pytestmark = [pytest.mark.ray, pytest.mark.slow]


def test_training_and_input_are_timed_from_s3_and_leave_nothing(ray_cluster, bucket):
    options = {"preset": "tiny", "recipes": 10, "batch_size": 5, "repeats": 1, "device": "cpu"}
    cases = benchmark(["overhead", "scaling", "input"], bucket, **options).cases
    assert {case.name: case.baseline for case in cases} == {
        "input": "what one GPU takes",
        "overhead": "bare in-memory loop",
        "scaling": "one worker",
    }
    assert all(case.ratio > 0 and case.details["store"] == "S3" for case in cases)
    assert not list(locate(bucket).files())


def test_scale_compares_ten_times_the_data(tmp_path):
    cases = benchmark("scale", tmp_path, recipes=20).cases
    assert [(case.name, case.details["recipes"]) for case in cases] == [("scale-prepare", 200), ("scale-train", 200)]
    assert all(case.ratio == pytest.approx(10 / case.details["time_growth"]) for case in cases)
    assert not list(locate(tmp_path).files())


def test_start_up_is_timed_with_and_without_ray(tmp_path):
    (case,) = benchmark("start-up", tmp_path, repeats=1).cases
    assert case.ratio == pytest.approx(case.details["seconds_without_ray"] / case.details["seconds"])
    assert not list(locate(tmp_path).files())
