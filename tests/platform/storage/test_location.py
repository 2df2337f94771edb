import pytest

from raycipe.errors import UserError
from raycipe.storage.documents import Document
from raycipe.storage.location import NotFound, locate


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    return locate(tmp_path if request.param == "disk" else request.getfixturevalue("bucket")) / "top"


def test_files_are_written_listed_and_deleted(folder):
    names = ["a-b/é x#1?.txt", "a.txt", "a/b.txt"]
    for name in reversed(names):
        (folder / name).write_bytes(name.encode())
    (folder.parent / "top-not/c").write_bytes(b"")
    assert [info.location.relative_to(folder) for info in folder.files()] == names
    assert folder.children() == ["a", "a-b", "a.txt"]
    with (folder / names[0]).local_file() as path:
        assert path.read_bytes() == names[0].encode()
    (folder / "a").delete()
    assert folder.children() == ["a-b", "a.txt"]
    with pytest.raises(NotFound, match=r"b\.txt"):
        (folder / "a/b.txt").read_bytes()


def test_only_the_first_creation_wins(folder):
    assert [(folder / "claim").create(data) for data in (b"1", b"2", b"1")] == [True, False, False]
    assert (folder / "claim").read_bytes() == b"1"
    assert folder.children() == ["claim"]


def test_a_missing_bucket_is_named(s3_server):
    with pytest.raises(UserError, match="bucket 'absent' does not exist"):
        locate("s3://absent/store").children()


def test_other_schemes_are_refused():
    with pytest.raises(UserError, match="s3://"):
        locate("gs://bucket/store")


def test_a_newer_format_or_a_damaged_document_is_refused(tmp_path):
    with pytest.raises(UserError, match="upgrade Raycipe"):
        Document.from_bytes(b'{"format_version": 2}', "a file")
    with pytest.raises(UserError, match="damaged"):
        Document.from_bytes(b'{"format_ver', "a file")
