import os
import time
from types import SimpleNamespace

import pyarrow as pa
import pytest
import ray.data
from packaging.version import Version
from ray.data._internal.execution.streaming_executor import StreamingExecutor

from raycipe.data.stream import stream_units

pytestmark = pytest.mark.ray


@pytest.mark.skipif(Version(ray.__version__) < Version("2.58"), reason="an older Ray reads further ahead")
def test_the_reader_rests_while_the_worker_is_busy_and_then_goes_on(ray_cluster, monkeypatch, tmp_path):
    def unit(number):
        def read(streams):
            (tmp_path / str(number)).write_text(str(os.getpid()))
            return pa.table({"unit": [number]})

        return SimpleNamespace(read=read)

    passes, schedule = [], StreamingExecutor._scheduling_loop_step
    monkeypatch.setattr(StreamingExecutor, "_scheduling_loop_step", lambda *given: passes.append(1) or schedule(*given))
    tables = stream_units(list(map(unit, range(20))), [])
    first, seen = [next(tables), next(tables)], 0
    while seen < len(passes):
        seen = len(passes)
        time.sleep(1)
    assert len(list(tmp_path.iterdir())) < 13
    assert pa.concat_tables([*first, *tables])["unit"].to_pylist() == list(range(20))
    assert [int((tmp_path / name).read_text()) == os.getpid() for name in "01"] == [True, False]
    assert not ray.data.DataContext.get_current().custom_execution_callback_classes


def test_a_long_pause_is_not_taken_for_a_hang(ray_cluster, monkeypatch):
    monkeypatch.setattr(ray.data.DataContext.get_current(), "execution_no_progress_timeout_s", 1e-6)
    units = [SimpleNamespace(read=lambda streams: pa.table({"unit": [0]}))] * 3
    assert len(pa.concat_tables(stream_units(units, []))) == 3
