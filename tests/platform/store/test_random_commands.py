"""Random commands, some killed and some overtaken by a rival, in a store that also holds a user's files."""

import shutil
from contextlib import nullcontext, suppress
from itertools import count

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from raycipe.cleanup import clean
from raycipe.data.dataset import Dataset
from raycipe.errors import UserError
from raycipe.registry.exported import export_model, read_exported
from raycipe.registry.registry import Registry
from raycipe.serving.model import load
from raycipe.storage.location import locate
from tests.support.datasets import sample_dataset
from tests.support.moments import age, before_change, killed_at
from tests.support.registering import register_copy

NAMES = st.sampled_from(["m", "m", "copy"])
NUMBERS = st.integers(1, 4)
MOMENTS = st.none() | st.integers(0, 12)
STRAYS = st.sampled_from([".DS_Store", "._000001.json", "notes.txt", "7.json", "shards-train/0.tar", "files/w.bin"])


class Commands(RuleBasedStateMachine):
    def __init__(self, folder, exported):
        super().__init__()
        self.folder, self.exported, self.store = folder, exported, folder / "store"
        self.registry = Registry(self.store)
        self.strays, self.must_stay, self.loaded = set(), set(), set()

    def attempt(self, moment, command, *arguments, **options):
        with suppress(UserError), nullcontext() if moment is None else killed_at(moment):
            return command(*arguments, **options)
        return None

    @initialize()
    def begin(self):
        for value in (2, 1):
            self.register("m", value, None)

    @rule(name=NAMES, value=st.integers(0, 5), moment=MOMENTS)
    def register(self, name, value, moment):
        if version := self.attempt(moment, register_copy, self.registry, self.exported, name, value=float(value)):
            self.must_stay.add(version.ref)

    @rule(name=NAMES, number=NUMBERS, alias=st.sampled_from(["best", "prod"]), moment=MOMENTS)
    def alias(self, name, number, alias, moment):
        self.attempt(moment, self.registry.set_alias, f"{name}:{number}", alias)

    @rule(name=NAMES, number=NUMBERS, force=st.booleans(), moment=MOMENTS)
    def delete(self, name, number, force, moment):
        had_best = "best" in self.registry.aliases(name)
        self.must_stay.discard(f"{name}:{number}")
        self.attempt(moment, self.registry.delete, f"{name}:{number}", force)
        if had_best and set(self.registry.numbers(name)) - {number}:
            assert "best" in self.registry.aliases(name)

    @rule(number=NUMBERS, moment=st.integers(0, 5), deletes_first=st.booleans())
    def alias_against_delete(self, number, moment, deletes_first):
        self.must_stay.discard(f"m:{number}")
        rivals = [lambda: self.alias("m", number, "prod", None), lambda: self.delete("m", number, True, None)]
        with before_change(moment, rivals.pop(not deletes_first)):
            rivals[0]()

    @rule()
    def copy_a_model(self):
        if not (self.store / "models/copy").exists():
            shutil.copytree(self.store / "models/m", self.store / "models/copy")

    @rule(number=NUMBERS, moment=MOMENTS)
    def export(self, number, moment):
        out = self.folder / f"export{number}"
        self.attempt(moment, export_model, self.registry, f"m:{number}", str(out))
        if number in self.registry.numbers("m"):
            assert export_model(self.registry, f"m:{number}", str(out)) == read_exported(locate(out))[0]

    @rule(name=st.sampled_from(["d", "e"]), moment=st.none() | st.integers(0, 30))
    def prepare(self, name, moment):
        with nullcontext() if moment is None else killed_at(moment):
            sample_dataset(self.store, 4, name=name, shard_size=2)

    @rule(moment=MOMENTS)
    def clean(self, moment):
        age(self.store)
        self.attempt(moment, clean, self.store)

    @rule(name=STRAYS, place=st.integers(0, 99))
    def leave_a_file(self, name, place):
        names = [
            (len(path.parts), path.name[:6] if len(path.name) != 32 else "", path) for path in self.store.rglob("*")
        ]
        folders = [path for *_, path in sorted(names) if path.is_dir()]
        file = folders[place % len(folders)] / name
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
        self.strays.add(file)

    @invariant()
    def every_version_loads_and_every_alias_resolves(self):
        versions = [version for name in self.registry.names() for version in self.registry.versions(name)]
        assert {version.ref for version in versions} >= self.must_stay
        for version in versions:
            assert self.registry.files(version)
            if version.ref not in self.loaded:  # the checksums show that it still would
                self.loaded.add(load(version.ref, self.store).ref)
        for name in ("m", "copy"):
            for alias in self.registry.aliases(name):
                assert self.registry.resolve(f"{name}@{alias}").name == name

    @invariant()
    def datasets_are_whole_and_no_stray_file_is_gone(self):
        for manifest in self.store.glob("datasets/*/manifest.json"):
            assert Dataset.open(locate(manifest.parent)).damaged_files() == []
        assert all(file.read_text() == "mine" for file in self.strays)


def test_the_store_stays_sound(original, tmp_path):
    numbers = count()
    run_state_machine_as_test(
        lambda: Commands(tmp_path / str(next(numbers)), original / "export1"),
        settings=settings(
            max_examples=8,
            stateful_step_count=25,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
