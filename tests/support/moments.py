"""Killing a command, or letting a rival run, just before any of its changes to the disk."""

import os
from contextlib import ExitStack, contextmanager, suppress
from unittest import mock


class Killed(BaseException):
    pass


@contextmanager
def before_change(number, action, *, onwards=False):
    """Yields a list that is not empty once the moment has come."""
    came, count = [], 0

    def counting(change):
        def counted(*arguments, **options):
            nonlocal count
            count += 1
            if count == number + 1 or (onwards and came):
                came.append(True)
                action()
            return change(*arguments, **options)

        return counted

    with ExitStack() as patches:
        for name in ("replace", "link", "unlink", "rmdir"):
            patches.enter_context(mock.patch.object(os, name, counting(getattr(os, name))))
        patches.enter_context(mock.patch.object(os, "fsync"))  # slow, and it guards against nothing that happens here
        yield came


@contextmanager
def killed_at(number):
    """As by kill -9: from that change on, not even the command's cleaning up reaches the disk."""

    def kill():
        raise Killed

    with suppress(Killed), before_change(number, kill, onwards=True) as came:
        yield came


def flip(file, text):
    """One bit in the first place where the file has these bytes."""
    data = bytearray(file.read_bytes())
    data[data.index(text)] ^= 1
    file.write_bytes(data)


def truncate(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def age(folder):
    for path in [folder, *folder.rglob("*")]:
        os.utime(path, (0, 0), follow_symlinks=False)
