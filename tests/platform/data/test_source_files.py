import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.commands import run, run_json
from tests.support.footage import write_video
from tests.support.video_files import write

PREPARE = ("prepare", "--encoder", "hashing", "--workers", 0, "--source")


def test_a_folder_of_downloads(tmp_path, capsys):
    write_video(tmp_path / "in/Mr. Leek [x-1].webm")
    write(tmp_path / "in/Mr. Leek [x-1].info.json", {"id": "x-1", "chapters": [{"start_time": 0, "end_time": 2}]})
    write(tmp_path / "in/Mr. Leek [x-1].en-orig.vtt", "WEBVTT\n\n00:00.000 --> 00:01.000\nChop it\n")
    assert "table of steps" in run(capsys, *PREPARE, tmp_path / "in", code=2).err

    write(tmp_path / "in/steps.csv", "video,start,end,sentence\nx-1,0,2,Chop the leek\n")
    answer = run_json(capsys, *PREPARE, tmp_path / "in")
    assert (answer["procedures"], set(answer["streams"]), answer["dropped"]) == (1, {"text", "video", "speech"}, {})


def test_parquet_copies_and_other_tables_are_passed_over_with_a_warning(tmp_path, capsys):
    write(tmp_path / "in/recipes.csv", "steps\nBoil it. Eat it.\n")
    for name, column in ("recipes", "steps"), ("more", "steps"), ("reviews", "review"):
        pq.write_table(pa.table({column: ["Boil it. Eat it."]}), tmp_path / f"in/{name}.parquet")
    write(tmp_path / "in/pointer.parquet", "oid sha256:0123\nsize 99\n")
    printed = run(capsys, *PREPARE, tmp_path / "in")
    assert ("2 records" in printed.out, printed.err.count("Passing over")) == (True, 3)

    pq.write_table(pa.table({"steps": ["Fry it. Eat it."] * 2}), tmp_path / "in/more.parquet")
    assert run_json(capsys, *PREPARE, tmp_path / "in")["procedures"] == 3
    assert "no column for directions" in run(capsys, *PREPARE, tmp_path / "in/reviews.parquet", code=2).err
