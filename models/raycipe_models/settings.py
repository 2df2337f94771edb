from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Base of every config section: immutable, finite, and an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True
    )
