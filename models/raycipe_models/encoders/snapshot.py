"""The files of a `transformers` model, by Hugging Face name or folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from raycipe_models.errors import UserError


@dataclass(frozen=True)
class Snapshot:
    name: str
    revision: str | None
    """A commit, or None for a folder."""

    @classmethod
    def find(cls, name: str, revision: str | None) -> Self:
        if Path(name).is_dir():
            return cls(str(Path(name).resolve()), None)
        # The cache keeps a file under its commit, which pins a moving name such as `main`.
        with _explained(name):
            return cls(name, _download(name, "config.json", revision).parent.name)

    def read_json(self, file: str) -> dict[str, Any]:
        with _explained(self.name):
            path = _download(self.name, file, self.revision) if self.revision else Path(self.name, file)
            return json.loads(path.read_bytes())

    def load(self, auto_class: str, **options: Any) -> Any:
        """What `transformers.<auto_class>.from_pretrained` gives."""
        import transformers

        transformers.utils.logging.set_verbosity_error()
        transformers.utils.logging.disable_progress_bar()
        with _explained(self.name):
            return getattr(transformers, auto_class).from_pretrained(self.name, revision=self.revision, **options)


def _download(name: str, file: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(name, file, revision=revision))


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise UserError(
            f"cannot load or download the encoder {name!r}: {str(error).splitlines()[0]} "
            "Check the name and the connection, give a folder that holds the model, or use `hashing`"
        ) from None
