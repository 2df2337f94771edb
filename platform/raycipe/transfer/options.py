from typing import Literal

from pydantic import Field

from raycipe_models.settings import Settings


class TransferConfig(Settings):
    """How a model trained on text is shown video."""

    method: Literal["memory", "swap"] = "memory"
    temperature: float | None = Field(default=None, gt=0)
    """Of memory projection. None: 0.02 with centring, else 0.01."""
    centre: bool = True
    """Take each modality's mean off before comparing, where the pictures' mean is known."""
    bank_size: int = Field(default=3000, ge=1)
    bank_data: str | None = None
    """The dataset whose training sentences fill the bank. None: the one that the model was trained on."""
