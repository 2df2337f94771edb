from unittest import mock

from raycipe.data.plan import Unit
from tests.support.datasets import sample_dataset
from tests.support.training import train_tiny


def test_resuming_late_reads_only_the_rows_that_are_left(tmp_path):
    dataset = sample_dataset(tmp_path, 10)
    settings = {"name": "long", "train.epochs": 8, "train.batch_size": 4, "validation.every_steps": 100}
    settings |= {"validation.generate": False}
    assert train_tiny(tmp_path, dataset, **settings, **{"train.max_steps": 13}).step == 13
    with mock.patch.object(Unit, "read", autospec=True, side_effect=Unit.read) as read:
        assert train_tiny(tmp_path, dataset, **settings).step == 16
    assert [(call.args[0].start, call.args[0].stop) for call in read.call_args_list] == [(4, 8), (0, 8)]
