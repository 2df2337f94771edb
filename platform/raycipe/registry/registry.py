"""Numbered, immutable model versions in the store. A version exists once its record does, which is written last."""

import logging
import re
import uuid
from collections.abc import Mapping
from typing import Any

from raycipe.errors import UserError
from raycipe.registry.aliases import Alias
from raycipe.registry.version import AliasMove, Deletion, Score, Version
from raycipe.runtime.checksums import read_verified, write_files
from raycipe.runtime.documents import now
from raycipe.runtime.location import Location
from raycipe.runtime.store import StoreLike, checked_name, is_name, open_store

log = logging.getLogger(__name__)

_REF = re.compile(r"(?P<name>[^:@/]+)(?::(?P<number>\d+)|@(?P<alias>[^/]+))?")
_RECORD = re.compile(r"(\d+)\.(json|deleted)")


class Registry:
    def __init__(self, store: StoreLike = None) -> None:
        self.store = open_store(store)

    def names(self) -> list[str]:
        return [name for name in self.store.names("model") if self.numbers(name)]

    def numbers(self, name: str) -> list[int]:
        claimed, deleted = self._claimed(name)
        return sorted(claimed - deleted)

    def versions(self, name: str) -> list[Version]:
        return [self._read(name, number) for number in self.numbers(name)]

    def resolve(self, ref: str) -> Version:
        """`gepsan:3`, `gepsan@latest`, `gepsan@best` or another alias. A bare name means the latest."""
        parts = _REF.fullmatch(ref)
        if parts is None:
            raise UserError(f"{ref!r} is not a model in the registry: write NAME:NUMBER or NAME@ALIAS")
        name, alias = parts["name"], parts["alias"] or "latest"
        numbers = self.numbers(name)
        if not numbers:
            raise UserError(f"there is no model {name!r} in {self.store}; it has: {', '.join(self.names()) or 'none'}")
        if parts["number"]:
            number: int | None = int(parts["number"])
        else:
            number = numbers[-1] if alias == "latest" else self.alias(name, alias).target()
        if number is None:
            raise UserError(f"{name} has no alias {alias!r}; it has: {', '.join(['latest', *self.aliases(name)])}")
        if number not in numbers:
            raise UserError(f"{name} has no version {number}; it has: {', '.join(map(str, numbers))}")
        return self._read(name, number)

    def files(self, version: Version) -> dict[str, bytes]:
        return read_verified(self.payload(version), version.files)

    def payload(self, version: Version) -> Location:
        return self.store.folder("model", version.name) / "files" / checked_name(version.payload, "payload")

    def register(self, name: str, files: Mapping[str, bytes], *, origin: str, **fields: Any) -> Version:
        """Add a version, or return the one that already has this origin."""
        payload = uuid.uuid4().hex
        folder, digests = self.store.folder("model", name) / "files" / payload, None
        checked: set[int] = set()
        while True:
            claimed, deleted = self._claimed(name)
            unchecked = (self._read(name, number) for number in sorted(claimed - deleted - checked, reverse=True))
            if version := next((earlier for earlier in unchecked if earlier.origin == origin), None):
                folder.delete()
                break
            checked |= claimed
            digests = digests or write_files(folder, files)
            number = max(claimed, default=0) + 1
            version = Version(
                name=name,
                number=number,
                created=now(),
                origin=origin,
                payload=payload,
                files=digests,
                **fields,
            )
            if version.create(self._record(name, number)):
                break
        self._offer_as_best(version)
        return version

    def alias(self, name: str, alias: str) -> Alias:
        return Alias(self.store.folder("model", name) / "aliases" / checked_name(alias, "alias"))

    def alias_names(self, name: str) -> list[str]:
        """Removed ones too, since their history stays."""
        return [alias for alias in (self.store.folder("model", name) / "aliases").children() if is_name(alias)]

    def aliases(self, name: str) -> dict[str, int]:
        targets = {alias: self.alias(name, alias).target() for alias in self.alias_names(name)}
        return {alias: number for alias, number in targets.items() if number is not None}

    def set_alias(self, ref: str, alias: str) -> Version:
        if alias == "latest":
            raise UserError("@latest is always the newest version and cannot be set: choose another alias")
        version = self.resolve(ref)
        self.alias(version.name, alias).move(lambda _: (version.number, "set by hand"))
        return version

    def remove_alias(self, name: str, alias: str) -> None:
        if alias not in self.aliases(name):
            raise UserError(f"{name} has no alias {alias!r} to remove")
        self.alias(name, alias).move(lambda _: (None, "removed"))

    def delete(self, ref: str, force: bool = False) -> Version:
        """The files go. The record stays, so that the number is never used again."""
        if ":" not in ref:
            raise UserError(f"to delete, name one version by its number, such as {self.resolve(ref).ref}")
        version = self.resolve(ref)
        pointing = [alias for alias, number in self.aliases(version.name).items() if number == version.number]
        if pointing and not force:
            raise UserError(f"{version.ref} is @{', @'.join(pointing)}: move the alias first, or use --force")
        for alias in pointing:
            self.remove_alias(version.name, alias)
        Deletion(deleted=now()).write(self._record(version.name, version.number, "deleted"))
        self.payload(version).delete()
        if "best" in pointing and version.score:
            self._pass_on_best(version, version.score)
        return version

    def _pass_on_best(self, deleted: Version, score: Score) -> None:
        rivals = {v.number: v.score for v in self.versions(deleted.name) if v.score and v.score.is_comparable(score)}
        if rivals:
            heir = max(rivals, key=lambda number: rivals[number].merit)
            self.alias(deleted.name, "best").move(lambda _: (heir, f"next best when {deleted.ref} was deleted"))

    def _offer_as_best(self, version: Version) -> None:
        def decide(history: list[AliasMove]) -> tuple[int, str] | None:
            if any(move.number == version.number for move in history):
                return None
            if not history or history[-1].number is None:
                return version.number, "no other version was best"
            holder = self._read(version.name, history[-1].number)
            wins, reason = _challenge(version, holder)
            if not wins:
                log.info("%s@best stays at %s: %s", version.name, holder.ref, reason)
            return (version.number, reason) if wins else None

        if self.alias(version.name, "best").move(decide):
            log.info("%s@best is now %s", version.name, version.ref)

    def _record(self, name: str, number: int, kind: str = "json") -> Location:
        return self.store.folder("model", name) / f"versions/{number:06}.{kind}"

    def _read(self, name: str, number: int) -> Version:
        return Version.read(self._record(name, number))

    def _claimed(self, name: str) -> tuple[set[int], set[int]]:
        """Every number ever given out, and those since deleted."""
        found = [m for m in map(_RECORD.fullmatch, (self.store.folder("model", name) / "versions").children()) if m]
        return {int(m[1]) for m in found}, {int(m[1]) for m in found if m[2] == "deleted"}


def _challenge(challenger: Version, holder: Version) -> tuple[bool, str]:
    new, old = challenger.score, holder.score
    if new is None:
        return False, f"{challenger.ref} has no validation score"
    if old is None:
        return True, f"{holder.ref} has no validation score"
    if not new.is_comparable(old):
        cause = (
            f"by {new.metric}, not {old.metric}"
            if new.metric != old.metric
            else "on other validation data or with another vocabulary"
        )
        return (
            False,
            f"{challenger.ref} was scored {cause}. To move it: raycipe models alias {challenger.ref} best",
        )
    wins = new.merit > old.merit
    return wins, f"{new.metric} {new.value:.4f} {'beats' if wins else 'does not beat'} {old.value:.4f}"
