from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

# Far above real use, so that a slip of the finger is refused before it fills the memory.
MAX_LAYERS = 128
MAX_WIDTH = 32_768
MAX_LENGTH = 10_000
MAX_CUTOFF = 1_000_000
"""Of settings that cut inputs short, where a huge number is the way to ask for no cut."""
MAX_SAMPLES = 1000
MAX_BEAM = 256


class Settings(BaseModel):
    """Base of every config section: immutable, finite, and an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True
    )

    later_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that the first release lacked. Their defaults must give its behaviour."""

    def identity(self) -> dict[str, Any]:
        """The values, less later keys at their defaults: names and fingerprints made from them outlast a release."""
        unused = {key for key in self.later_keys if getattr(self, key) == type(self).model_fields[key].default}
        return self.model_dump(mode="json", exclude=unused)
