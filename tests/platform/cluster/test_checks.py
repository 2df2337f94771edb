import json
import threading

import pytest

from raycipe.cluster.checks import Needs, check_java, compare_versions, preflight
from raycipe.errors import UserError
from raycipe.storage.location import locate
from raycipe.utils.threads import ahead
from tests.support.commands import run, run_json

OWN = {"source_sha256": "a" * 64, "torch": "2.13.0+cpu", "numpy": "2.4", "git": "abc"}


@pytest.mark.parametrize(
    ("change", "status", "said"),
    [
        ({"torch": "2.13.0+cu130", "git": ""}, "ok", "the same"),
        ({"numpy": "2.3"}, "warning", "numpy is 2.3 on far and 2.4 in the driver"),
        ({"torch": "2.12.0"}, "failed", "torch is 2.12.0"),
        ({"source_sha256": "b" * 64}, "failed", "--working-dir"),
    ],
)
def test_versions(change, status, said):
    finding = compare_versions(OWN, {"near": OWN, "far": OWN | change})
    assert finding.status == status
    assert said in finding.detail


def test_java_stops_only_a_job_that_needs_it():
    assert [check_java(["far"], is_needed=needed).status for needed in (False, True)] == ["warning", "failed"]


def test_a_check_of_a_folder_covers_only_what_is_inside():
    checked = Needs(writes=(locate("/a/store"),))
    assert checked.covers(Needs(writes=(locate("/a/store/runs"),), reads=(locate("/a/store"),)))
    assert not checked.covers(Needs(reads=(locate("/a/store2"),)))
    assert not checked.covers(Needs(java=True))
    assert not Needs(reads=checked.writes).covers(checked)


def test_results_may_not_go_to_the_uploaded_folder(tmp_path):
    with pytest.raises(UserError, match="deleted after the job"):
        preflight(writes=[locate(tmp_path / "runtime_resources/working_dir_files/upload/out")])


def test_doctor_without_ray(bucket, capsys):
    result = run_json(capsys, "doctor", "--workers", 0, "--store", bucket)
    assert result["ok"]
    assert [check["check"] for check in result["checks"]] == ["writing", "conditional writes", "java"]
    assert not locate(bucket).exists()
    result = json.loads(run(capsys, "doctor", "--workers", 0, "--store", "s3://absent/x", "--json", code=2).out)
    assert result["checks"][0]["detail"] == "cannot write to s3://absent/x: bucket 'absent' does not exist"


def test_working_ahead_keeps_the_order_the_errors_and_its_bounds():
    made = []

    def items():
        for number in range(6):
            made.append(threading.current_thread())
            yield number
        raise UserError("the end")

    early = ahead(items(), 2)
    for number in range(6):
        assert next(early) == number
        assert len(made) <= number + 3
    with pytest.raises(UserError, match="the end"):
        next(early)
    assert threading.current_thread() not in made
    assert list(ahead([None, 0], 3)) == [None, 0]
