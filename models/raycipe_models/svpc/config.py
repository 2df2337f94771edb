from typing import Literal, Self

from pydantic import Field, model_validator

from raycipe_models.captioning.config import CaptionerConfig
from raycipe_models.schedules import Schedule


class SvpcConfig(CaptionerConfig):
    variant: Literal["v", "vi", "viv", "vivt"] = "vivt"
    """Which parts of the model to use."""
    action_dropout: float = Field(default=0.4, ge=0, lt=1)
    """Dropout in the action selector. It is off, like all dropout, when `dropout` is 0."""
    lambda_: float = Field(default=0.5, ge=0, alias="lambda")
    """The weight of the re-simulator's losses."""
    lambda_schedule: Schedule = Schedule()
    """How `lambda` is annealed."""
    temperature: float = Field(default=0.5, gt=0)
    """The temperature of the Gumbel softmax that samples the re-simulator's words."""
    temperature_schedule: Schedule = Schedule()
    """How `temperature` is annealed. Its `initial` must be above 0."""

    @model_validator(mode="after")
    def _check_temperature(self) -> Self:
        if self.temperature_schedule.shape != "constant" and self.temperature_schedule.initial == 0:
            raise ValueError(
                "the Gumbel softmax divides by the temperature, so its schedule cannot start at 0; "
                "set temperature_schedule.initial, to 1 for example"
            )
        return self

    @property
    def simulates(self) -> bool:
        return self.variant in ("viv", "vivt")
