import json
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raycipe.data.readers.annotations import seconds
from raycipe.errors import UserError
from raycipe_models.records import Procedure, Step
from tests.support.video_files import read, write

HEADER = "video,start,end,sentence"
STEPS = [Step("Boil, then stir", start=5, end=12.5), Step("Serve", start=65, end=3725)]
ROWS = [
    {"dish": float("nan"), "video": "tea", "start": "1:05", "end": 3725, "sentence": "Serve"},
    {"video": "tea", "start": 5, "end": 12.5, "sentence": "Boil, then stir", "split": "test", "dish": "Tea"}
    | {"ingredients": ["Water", "tea", "water"]},
]
TABLES = {
    "plain.csv": f"{HEADER},split,dish,ingredients\n"
    "tea,65,3725,Serve,,,\n"
    'tea,5,12.5,"Boil, then stir",test,Tea,Water; tea; water\n',
    "european.csv": "\ufeffMy steps;;\r\n\r\nVideo ID;Start (s);End (s);Caption;Subset;Dish;Ingredients\r\n"
    "tea;5;12,5;Boil, then stir;Testing;Tea;Water, tea, water\r\n;;;\r\n"
    "tea;1:05;1:02:05;Serve;Testing;Tea;Water, tea, water\r\n",
    "pandas.tsv": "\tsentence\tvideo\tstart\tend\tsplit\tdish\tingredients\n"
    "0\tServe\ttea\t01:05\t3725.0\ttest\tTea\t['Water', 'tea', 'water']\n"
    "1\tBoil, then stir\ttea\t0:05\t0:12.5\ttest\tTea\t['Water', 'tea', 'water']\n",
    "r.csv": f"{HEADER},split,dish,ingredients\n"
    "tea,65,3725,Serve,NA,NA,character(0)\n"
    'tea,5,12.5,"Boil,\xa0then stir",test,Tea,"c("" Water"", NA, ""tea"", ""water"")"\n',
    "numpy.csv": f"{HEADER},split,dish,ingredients\n"
    "tea,65,3725,Serve,,Tea\u200b,['Water ' 'tea' 'water']\n"
    "tea,5,12.5,\"Boil, then stir\",test,Tea,['Water' 'tea' 'water']\n",
    "lines.jsonl": "\n".join(map(json.dumps, ROWS)),
}


@pytest.mark.parametrize("name", TABLES)
def test_every_way_of_saving_gives_the_same_video(tmp_path, name):
    videos, reasons = read(write(tmp_path / name, TABLES[name]))
    assert videos == {"tea": Procedure("tea", STEPS, ["water", "tea", "water"], "Tea", "test")}
    assert not reasons


def test_parquet_with_times_as_durations(tmp_path):
    rows = [{"video": "tea", "start": timedelta(seconds=s.start), "end": s.end, "text": s.sentence} for s in STEPS]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "test-00000-of-00001.parquet")
    assert read(tmp_path) == ({"tea": Procedure("tea", STEPS, split="test")}, {})


def test_epic_kitchens_needs_no_flags(tmp_path):
    header = "narration_id,participant_id,video_id,narration_timestamp,start_timestamp,stop_timestamp,narration,verb"
    text = f"{header}\nP1_0,P,P1,00:01:02.100,00:01:02.50,00:01:04.00,rinse pan,rinse\n"
    videos, _ = read(write(tmp_path / "EPIC_100_validation.csv", text))
    assert videos == {"P1": Procedure("P1", [Step("rinse pan", start=62.5, end=64)], split="val")}


def test_an_entitys_semicolon_parts_no_ingredients(tmp_path):
    videos, _ = read(write(tmp_path / "a.csv", f'{HEADER},ingredients\ntea,1,2,Stir,"half &amp; half, tea"\n'))
    assert videos["tea"].ingredients == ["half & half", "tea"]


def test_columns_can_be_named(tmp_path):
    path = write(tmp_path / "steps.csv", "film,in,out,what\ntea,1,2,Stir\n")
    videos, _ = read(path, columns={"video": "film", "start": "in", "end": "out", "sentence": "what"})
    assert videos["tea"].steps == [Step("Stir", start=1, end=2)]


def test_ids_that_differ_in_case_stay_apart_with_a_warning(tmp_path, caplog):
    videos, _ = read(write(tmp_path / "steps.csv", f"{HEADER}\ntea,1,2,Boil\nTea,3,4,Stir\n"))
    assert list(videos) == ["Tea", "tea"]
    assert "'tea' and 'Tea' are read as two videos" in caplog.text


def test_a_videos_split_does_not_depend_on_other_rows(tmp_path):
    def splits(numbers):
        rows = "".join(f"v{number},1,2,Stir\n" for number in numbers)
        videos, _ = read(write(tmp_path / "steps.csv", f"{HEADER}\n{rows}"), val_share=0.3, test_share=0.3)
        return {id_: video.split for id_, video in videos.items()}

    assert set(splits(range(40)).values()) == {"train", "val", "test"}
    assert splits(range(30, 10, -1)).items() <= splits(range(40)).items()


@pytest.mark.parametrize(("durations", "duration", "last_end"), [((4, 10), None, 20), ((15, 15), 15, 15)])
def test_a_duration_column_may_describe_steps_or_the_video(tmp_path, durations, duration, last_end):
    text = f"{HEADER},duration\ntea,1,5,Boil,{durations[0]}\ntea,10,20,Stir,{durations[1]}\n"
    tea = read(write(tmp_path / "steps.csv", text))[0]["tea"]
    assert (tea.duration, tea.steps[-1].end) == (duration, last_end)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}\n", "no steps"),
        ("video,start,end,what\ntea,1,2,Stir\n", "no column for sentence"),
        (f"{HEADER}\n,1,2,Stir\n", "line 2 names no video"),
        (f"{HEADER}\ntea,soon,2,Stir\n", "line 2: 'soon' is not a time"),
        (f"{HEADER},split\ntea,1,2,Stir,later\n", "line 2 has the unknown split"),
        (f"{HEADER},split\ntea,1,2,Stir,train\ntea,3,4,Pour,test\n", "line 3 gives tea the split 'test'"),
        (f"{HEADER},ingredients\ntea,1,2,Stir,tea\ntea,3,4,Pour,milk\n", "describes the whole video"),
        (f"{HEADER},ingredients\ntea,1,2,Stir,[tea\n", "write the ingredients as"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(write(tmp_path / "steps.csv", text))


@pytest.mark.parametrize(("text", "value"), [("90:00", 5400), ("00:01:02,500", 62.5), ("0,125", 0.125)])
def test_times(text, value):
    assert seconds(text, "here") == value


@pytest.mark.parametrize("text", ["", "1:75", "1,234", "nan", "inf", "1:2:3:4", True, None])
def test_what_is_not_clearly_a_time_is_refused(text):
    with pytest.raises(UserError, match="here"):
        seconds(text, "here")
