"""The files of a `transformers` model, by Hugging Face name or folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from raycipe_models.errors import UserError


@dataclass(frozen=True)
class Snapshot:
    KIND: ClassVar[str] = "encoder"
    REMEDY: ClassVar[str] = "Check the name and the connection, give a folder that holds the model, or use `hashing`"

    name: str
    revision: str | None
    """A commit, or None for a folder."""

    @classmethod
    def find(cls, name: str, revision: str | None) -> Self:
        if Path(name).is_dir():
            return cls(str(Path(name).resolve()), None)
        # The cache keeps a file under its commit, which pins a moving name such as `main`.
        with cls._explained(name):
            return cls(name, _download(name, "config.json", revision).parent.name)

    def read_json(self, file: str) -> dict[str, Any]:
        with self._explained(self.name):
            path = _download(self.name, file, self.revision) if self.revision else Path(self.name, file)
            return json.loads(path.read_bytes())

    def load(self, auto_class: str, **options: Any) -> Any:
        """What `transformers.<auto_class>.from_pretrained` gives."""
        import transformers

        transformers.utils.logging.set_verbosity_error()
        transformers.utils.logging.disable_progress_bar()
        with self._explained(self.name):
            load = getattr(transformers, auto_class).from_pretrained
            return load(self.name, revision=self.revision, trust_remote_code=False, **options)

    @classmethod
    @contextmanager
    def _explained(cls, name: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise UserError(f"cannot load or download the {cls.KIND} {name!r}: {cause} {cls.REMEDY}") from None


def _download(name: str, file: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(name, file, revision=revision))
