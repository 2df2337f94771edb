"""Numbered, immutable model versions in the store, and their aliases. A version's record is written last."""

import hashlib
import logging
import re
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from raycipe.errors import Damaged, UserError
from raycipe.registry.model_files import MODEL_FILES
from raycipe.registry.version import AliasMove, Deletion, Version
from raycipe.storage.documents import now, numbered, passing_over_damage, read_undamaged, read_verified, write_files
from raycipe.storage.location import Location, NotFound
from raycipe.storage.store import OwnFiles, StoreLike, checked_name, is_name, open_store

log = logging.getLogger(__name__)

Decision = Callable[[], tuple[int | None, str] | None]

_REF = re.compile(r"(?P<name>[^:@/]+)(?::(?P<number>[0-9]{1,18})|@(?P<alias>[^/]+))?")
_RECORD = re.compile(r"([0-9]{6})\.(json|deleted)")
_PAYLOAD = re.compile(r"[0-9a-f]{32}")


@dataclass(frozen=True)
class Alias:
    folder: Location

    def history(self) -> list[AliasMove]:
        return read_undamaged(AliasMove.read, self._files().values())

    def target(self) -> int | None:
        files = self._files()
        return AliasMove.read(files[max(files)]).number if files else None

    def move(self, decide: Decision) -> bool:
        """`decide` gives a version and a reason, or None to stay. It is asked again if another process moved the
        alias meanwhile."""
        while True:
            file = self.folder / f"{max(self._files(), default=0) + 1:06}.json"
            decision = decide()
            if decision is None:
                return False
            number, reason = decision
            if AliasMove(number=number, moved=now(), reason=reason).create(file):
                return True

    def _files(self) -> dict[int, Location]:
        return numbered(self.folder, 6)


class Registry:
    def __init__(self, store: StoreLike = None) -> None:
        self.store = open_store(store)

    def names(self) -> list[str]:
        return [name for name in self.store.names("model") if self.numbers(name)]

    def numbers(self, name: str) -> list[int]:
        claimed, deleted = self._claimed(name)
        return sorted(claimed - deleted)

    def versions(self, name: str) -> list[Version]:
        """A damaged one is left out, with a warning."""
        return read_undamaged(partial(self._read, name), self.numbers(name))

    def has(self, ref: str) -> bool:
        """Whether the reference is to a name that has versions."""
        parts = _REF.fullmatch(ref)
        return bool(parts and is_name(parts["name"]) and self.numbers(parts["name"]))

    def resolve(self, ref: str) -> Version:
        """`gepsan:3`, `gepsan@latest`, `gepsan@best` or another alias. A bare name means the latest."""
        return self._read(*self._find(ref))

    def _find(self, ref: str) -> tuple[str, int]:
        parts = _REF.fullmatch(ref)
        if parts is None:
            raise UserError(f"{ref[:200]!r} is not a model in the registry: write NAME:NUMBER or NAME@ALIAS")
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
        return name, number

    def files(self, version: Version) -> dict[str, bytes]:
        return read_verified(self.payload(version), version.files)

    def payload(self, version: Version) -> Location:
        return self.store.folder("model", version.name) / "files" / checked_name(version.payload, "payload")

    def unclaimed_payloads(self, name: str) -> list[OwnFiles]:
        """Raises if a record is damaged, since any of them may be its own."""
        folder = self.store.folder("model", name) / "files"
        if folder.is_link() or self._linked_to(name):
            return []  # what lies behind a link may belong to another model's versions
        payloads = folder.children()  # first, so that a version that is added meanwhile keeps its files
        needed = {self._read(name, number).payload for number in self.numbers(name)}
        if lost := needed - set(folder.children()):
            raise Damaged(f"a version of {name} has lost its files, {folder / min(lost)}. {Version.REMEDY}")
        spare = (payload for payload in payloads if _PAYLOAD.fullmatch(payload) and payload not in needed)
        return [OwnFiles(folder / payload, MODEL_FILES) for payload in spare]

    def register(self, name: str, files: Mapping[str, bytes], *, origin: str, **fields: Any) -> Version:
        """Add a version, or return the one that already has this origin and these files."""
        payload = uuid.uuid4().hex
        folder, is_written = self.store.folder("model", name) / "files" / payload, False
        digests = {path: hashlib.sha256(data).hexdigest() for path, data in files.items()}
        checked: set[int] = set()
        while True:
            claimed, deleted = self._claimed(name)
            unchecked = read_undamaged(partial(self._read, name), sorted(claimed - deleted - checked, reverse=True))
            # The copy of a run has the same origins, and other weights once it is trained further.
            if version := next((v for v in unchecked if (v.origin, v.files) == (origin, digests)), None):
                folder.delete()
                self._restore(version, files)
                break
            checked |= claimed
            if not is_written:
                write_files(folder, files)
                is_written = True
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

    def _restore(self, version: Version, files: Mapping[str, bytes]) -> None:
        try:
            self.files(version)
        except (Damaged, NotFound):
            log.warning("warning: the files of %s were damaged, and are written again", version.ref)
            write_files(self.payload(version), files)

    def alias(self, name: str, alias: str) -> Alias:
        return Alias(self.store.folder("model", name) / "aliases" / checked_name(alias, "alias"))

    def alias_names(self, name: str) -> list[str]:
        """Removed ones too, since their history stays."""
        return [alias for alias in (self.store.folder("model", name) / "aliases").children() if is_name(alias)]

    def aliases(self, name: str) -> dict[str, int]:
        targets = {}
        for alias in self.alias_names(name):
            with passing_over_damage():
                targets[alias] = self.alias(name, alias).target()
        return {alias: number for alias, number in targets.items() if number is not None}

    def set_alias(self, ref: str, alias: str) -> Version:
        if alias == "latest":
            raise UserError("@latest is always the newest version and cannot be set: choose another alias")
        version = self.resolve(ref)
        self.alias(version.name, alias).move(lambda: (version.number, "set by hand"))
        if version.number not in self.numbers(version.name):
            self._release_aliases(version.name)
            raise UserError(f"{version.ref} was deleted meanwhile: point @{alias} at another version")
        return version

    def remove_alias(self, name: str, alias: str) -> None:
        with suppress(Damaged):
            if self.alias(name, alias).target() is None:
                raise UserError(f"{name} has no alias {alias!r} to remove")
        self.alias(name, alias).move(lambda: (None, "removed"))

    def delete(self, ref: str, force: bool = False) -> Version | None:
        """The files go. The record stays, so that the number is never used again.

        Returns None for a version whose record is damaged, which takes `force` and leaves its files to `clean`.
        """
        parts = _REF.fullmatch(ref)
        if not (parts and parts["number"]):
            raise UserError(f"to delete, name one version by its number, such as {self.resolve(ref).ref}")
        name, number, version = parts["name"], int(parts["number"]), None
        self._check_own_folder(name)
        if not self._is_half_deleted(name, number):
            self._find(ref)
        try:
            version = self._read(name, number)
        except Damaged:
            if not force:
                raise
        pointing = [alias for alias, target in self.aliases(name).items() if target == number]
        if pointing and not force:
            raise UserError(f"{name}:{number} is @{', @'.join(pointing)}: move the alias first, or use --force")
        # Aliases move first, so that each resolves at every moment, and again for one that was set meanwhile.
        self._release_aliases(name, leaving=number)
        Deletion(deleted=now()).write(self._record(name, number, "deleted"))
        self._release_aliases(name)
        if version and all(other.payload != version.payload for other in self.versions(name)):
            OwnFiles(self.payload(version), MODEL_FILES).delete()
        return version

    def _check_own_folder(self, name: str) -> None:
        if other := self._linked_to(name):
            raise UserError(f"{name} is a link to the model {other}: remove the link, or use that name")

    def _linked_to(self, name: str) -> str | None:
        models = (self.store.root / "models").target()
        owners = ((self.store.folder("model", name) / part).target().parent for part in ("versions", "files"))
        return next((owner.name for owner in owners if owner.parent == models and owner.name != name), None)

    def _is_half_deleted(self, name: str, number: int) -> bool:
        with suppress(Damaged, NotFound):
            if number in self._claimed(name)[1]:
                return any(OwnFiles(self.payload(self._read(name, number)), MODEL_FILES))
        return False

    def _release_aliases(self, name: str, leaving: int | None = None) -> None:
        """Move or remove aliases until none points at a version that is deleted, or is `leaving`."""

        def decide(alias: str) -> tuple[int | None, str] | None:
            target, gone = self.alias(name, alias).target(), {*self._claimed(name)[1], leaving}
            if target is None or target not in gone:
                return None
            heir = self._heir(name, target, gone) if alias == "best" else None
            return (heir, f"next best when {name}:{target} was deleted") if heir else (None, "removed")

        for alias in self.aliases(name):
            while self.alias(name, alias).move(partial(decide, alias)):
                pass

    def _heir(self, name: str, best: int, gone: set[int | None]) -> int | None:
        left = [version for version in self.versions(name) if version.score and version.number not in gone]
        try:
            deleted: Version | None = self._read(name, best)
        except Damaged:
            deleted = left[-1] if left else None
        heir = None
        for rival in left:
            if deleted and rival.common_scores(deleted) and (heir is None or _challenge(rival, heir)[0]):
                heir = rival
        return heir.number if heir else None

    def _offer_as_best(self, version: Version) -> None:
        best = self.alias(version.name, "best")

        def decide() -> tuple[int, str] | None:
            if any(move.number == version.number for move in best.history()):
                return None
            if (number := best.target()) is None:
                return version.number, "no other version was best"
            holder = self._read(version.name, number)
            wins, reason = _challenge(version, holder)
            if not wins:
                log.info("%s@best stays at %s: %s", version.name, holder.ref, reason)
            return (version.number, reason) if wins else None

        with passing_over_damage():
            if best.move(decide):
                log.info("%s@best is now %s", version.name, version.ref)
                if version.number not in self.numbers(version.name):
                    self._release_aliases(version.name)

    def _record(self, name: str, number: int, kind: str = "json") -> Location:
        return self.store.folder("model", name) / f"versions/{number:06}.{kind}"

    def _read(self, name: str, number: int) -> Version:
        """The name and number come from the file's path and not its contents, since a folder may be a copy."""
        return Version.read(self._record(name, number)).model_copy(update={"name": name, "number": number})

    def _claimed(self, name: str) -> tuple[set[int], set[int]]:
        """Every number ever given out, and those since deleted."""
        found = [m for m in map(_RECORD.fullmatch, (self.store.folder("model", name) / "versions").children()) if m]
        return {int(m[1]) for m in found}, {int(m[1]) for m in found if m[2] == "deleted"}


def _challenge(challenger: Version, holder: Version) -> tuple[bool, str]:
    if challenger.score is None:
        return False, f"{challenger.ref} has no validation score"
    if holder.score is None:
        return True, f"{holder.ref} has no validation score"
    if (scores := challenger.common_scores(holder)) is None:
        cause = "on other validation data"
        if challenger.shares_validation_with(holder):
            cause = "by no metric that the two have in common"
        return False, f"{challenger.ref} was scored {cause}. To move it: raycipe models alias {challenger.ref} best"
    new, old = scores
    wins = new.merit > old.merit
    return wins, f"{new.metric} {new.value:.4f} {'beats' if wins else 'does not beat'} {old.value:.4f}"
