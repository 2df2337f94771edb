from pydantic import Field

from raycipe_models.settings import Settings

MODEL_CASES = ("svpc-train", "svpc-generate", "gepsan-train", "gepsan-generate")
PLATFORM_CASES = ("input", "overhead", "scaling", "infer", "scale")


class BenchmarkConfig(Settings):
    device: str | None = None
    """Of the model cases. By default CUDA where there is one."""
    batch_size: int | None = Field(default=None, ge=1)
    preset: str | None = None
    threads: int = Field(default=1, ge=1)
    repeats: int = Field(default=3, ge=1)
    workers: int = Field(default=2, ge=2)
    """What `scaling` compares with one worker."""
    recipes: int | None = Field(default=None, ge=100)
    """The size of a platform case's data; for `scale`, the smaller of its two."""
    profile: bool = False
