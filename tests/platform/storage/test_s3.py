import os
import pickle
import random
from threading import Timer
from types import SimpleNamespace

import pytest
from botocore.exceptions import EndpointConnectionError

from raycipe.cluster.checks import check_place
from raycipe.cluster.connection import environment
from raycipe.errors import UserError
from raycipe.storage import aws, retry, s3_client
from raycipe.storage.aws import AwsSettings, aws_environment
from raycipe.storage.location import locate
from tests.support.flaky_s3 import flaky, in_turn

DATA = random.Random(0).randbytes(300_000)
OWN_KEYS = "[default]\naws_access_key_id = own\naws_secret_access_key = secret\n"


@pytest.fixture
def proxy(s3_server, bucket):
    with flaky(s3_server) as proxy:
        yield proxy


@pytest.fixture
def file(bucket):
    return locate(bucket) / "folder/file"


def test_passing_errors_are_tried_again(proxy, file):
    proxy.fault = in_turn("hang up", (503, "SlowDown"), (500, "InternalError"))
    file.write_bytes(DATA)
    assert len(proxy.requests) == 4
    assert file.read_bytes() == DATA


def test_a_download_goes_on_where_it_broke_off(proxy, file):
    file.write_bytes(DATA)
    proxy.fault = in_turn("cut short", "hang up", "cut short")
    assert file.read_bytes() == DATA
    proxy.fault = in_turn("cut short")
    with file.open() as stream:
        assert b"".join(stream) == DATA
    proxy.fault = in_turn("cut short")
    assert file.read_part(1000, 200_000) == DATA[1000:201_000]
    assert file.read_part(299_990, 100) == DATA[-10:]


def test_a_download_never_joins_two_versions(proxy, file):
    file.write_bytes(DATA)
    proxy.fault = in_turn("cut short")
    with pytest.raises(UserError, match="PreconditionFailed"), file.open() as stream:
        file.write_bytes(DATA[::-1])
        stream.read()


def test_a_big_file_goes_in_parts_and_only_a_failed_part_goes_again(proxy, file):
    proxy.fault = in_turn("hang up", when=lambda request: "partNumber=2" in request.path)
    file.write_bytes(DATA * 30)
    assert sorted(request.partition("partNumber=")[2][:1] for request in proxy.requests) == ["", "", "1", "2", "2"]
    assert file.read_bytes() == DATA * 30


def test_a_creation_whose_answer_was_lost_still_wins(proxy, file):
    proxy.fault = in_turn("lose the answer")
    assert file.create(b"mine")
    proxy.fault = in_turn("lose the answer")
    assert not file.create(b"another's")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [((403, "InvalidAccessKeyId"), "refuses the AWS credentials"), ((507, "XMinioStorageFull"), "disk is full")],
)
def test_lasting_errors_are_named_at_once(fault, cause, proxy, file):
    proxy.fault = lambda request: fault
    with pytest.raises(UserError, match=cause):
        file.write_bytes(b"")
    assert len(proxy.requests) == 1


def test_retries_end(proxy, file, monkeypatch):
    monkeypatch.setattr(retry, "ERROR_SECONDS", 0.2)
    proxy.fault = lambda request: "hang up"
    with pytest.raises(UserError, match=r"does not answer.*AWS_ENDPOINT_URL"):
        file.read_bytes()


def test_a_server_that_ignores_conditions_is_found_out(proxy, file):
    assert [finding.status for finding in check_place(file.parent)] == ["ok", "ok"]
    proxy.fault = lambda request: request.headers.__delitem__("If-None-Match")
    assert [finding.status for finding in check_place(file.parent)] == ["ok", "failed"]
    proxy.fault = lambda request: (501, "NotImplemented") if "If-None-Match" in request.headers else None
    assert "has no conditional writes" in list(check_place(file.parent))[1].detail
    assert not file.parent.exists()


def test_credentials_in_a_uri_are_refused_and_not_repeated():
    with pytest.raises(UserError, match="no credentials") as refusal:
        locate("s3://key:hid/den@bucket/store")
    assert "hid" not in str(refusal.value)
    assert locate("s3://bucket/a:b@c").name == "a:b@c"


def test_a_profile_reaches_a_worker_that_has_no_such_file(tmp_path):
    (tmp_path / "credentials").write_text("[cook]\naws_access_key_id = id\naws_secret_access_key = hidden\n")
    (tmp_path / "config").write_text("[profile cook]\nregion = north\nendpoint_url = http://127.0.0.1:1\n")
    files = {"AWS_SHARED_CREDENTIALS_FILE": f"{tmp_path}/credentials", "AWS_CONFIG_FILE": f"{tmp_path}/config"}
    unset = dict.fromkeys(aws_environment())
    with environment(unset | files | {"AWS_PROFILE": "cook", "AWS_DEFAULT_REGION": "south"}):
        settings = pickle.loads(pickle.dumps(AwsSettings.of_this_process()))
    assert "hidden" not in repr(settings)
    with environment(unset | dict.fromkeys(settings.variables) | {"AWS_SESSION_TOKEN": "for other keys"}):
        settings.apply()
        assert {name: value for name, value in os.environ.items() if name.startswith("AWS_")} == {
            "AWS_ACCESS_KEY_ID": "id",
            "AWS_SECRET_ACCESS_KEY": "hidden",
            "AWS_DEFAULT_REGION": "south",
            "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
        }


def test_errors_after_a_long_outage_get_their_own_time(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(retry, "time", clock)
    retries, request = s3_client._Retries(), {"context": {}}
    error = (SimpleNamespace(status_code=500), {})
    assert retries.pause(request, None, EndpointConnectionError(endpoint_url="s3"))
    clock.now += 100
    assert retries.pause(request, error, None)
    clock.now += retry.ERROR_SECONDS
    assert retries.pause(request, error, None) is None


@pytest.fixture
def keys_file(s3_server, tmp_path, monkeypatch):
    """This process has no keys until the file is written."""
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setattr(aws, "_lent_keys", {})
    return tmp_path / "credentials"


def test_credentials_that_come_late_are_found(file, keys_file, monkeypatch):
    with monkeypatch.context() as briefly, pytest.raises(UserError, match="no AWS credentials"):
        briefly.setattr(retry, "ERROR_SECONDS", 0.1)
        file.write_bytes(b"")
    Timer(0.5, keys_file.write_text, [OWN_KEYS]).start()
    file.write_bytes(b"late")
    assert file.read_bytes() == b"late"


@pytest.mark.parametrize("request_", ["read_bytes", "is_file"])
@pytest.mark.parametrize("in_worker", [True, False])
def test_temporary_keys_serve_until_they_expire_and_then_the_machines_own(in_worker, request_, proxy, file, keys_file):
    temporary = {"AWS_ACCESS_KEY_ID": "brief", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_SESSION_TOKEN": "expiring"}
    keys_file.write_text(OWN_KEYS)
    with environment(temporary):
        settings = AwsSettings.of_this_process()
    if in_worker:
        settings.apply()
        assert not set(temporary) & set(os.environ)
        assert AwsSettings.of_this_process() == settings, "a worker hands them on to its reader"
    signers = []

    def expiring(request):
        signers.append(request.headers["Authorization"].partition("Credential=")[2].partition("/")[0])
        return (400, "ExpiredToken") if signers[1:] and signers[-1] == "brief" else None

    proxy.fault = expiring
    with environment({} if in_worker else temporary):
        file.write_bytes(b"kept")
        assert getattr(file, request_)()
    assert (signers[:2], signers[-1]) == (["brief", "brief"], "own")
