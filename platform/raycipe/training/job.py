"""All that a worker needs to know, small enough to send to it."""

from dataclasses import dataclass

from raycipe.data.dataset import Dataset, Piece
from raycipe.data.plan import EvenOrder, Plan
from raycipe.data.readers.word_files import read_word_list
from raycipe.runs.checkpoints import Checkpoint
from raycipe.runs.run import Run, State
from raycipe.storage.location import locate
from raycipe.training.config import RunConfig
from raycipe_models.schedules import Clock


def plan_for(
    config: RunConfig, dataset: Dataset, workers: int = 1, even: bool = False, even_order: EvenOrder = "balanced"
) -> Plan:
    # The subset does not follow the run's seed, so that runs which differ in seed still share their data.
    pieces = dataset.pieces("train", config.data.subset)
    return Plan(pieces, config.seed, config.train.batch_size, workers, even, even_order)


@dataclass(frozen=True)
class Job:
    config: RunConfig
    run: Run
    dataset: Dataset
    clock: Clock
    verbs: tuple[str, ...]
    stop_at: int | None = None
    """A pause before the configured end, such as a sweep's rung."""

    @property
    def last_step(self) -> int:
        return min(filter(None, (self.clock.total_steps, self.config.train.max_steps, self.stop_at)))

    def validation_pieces(self) -> list[Piece]:
        return self.dataset.pieces("val", self.config.validation.limit, self.config.validation.seed)

    def state_at(self, checkpoint: Checkpoint) -> State:
        validation = self.config.validation
        if checkpoint.step >= self.clock.total_steps:
            return "finished"
        if validation.patience and checkpoint.validations_without_gain(validation.metric) >= validation.patience:
            return "stopped_early"
        # An interrupted run may stand past `--max-steps` without a score; it then still validates once.
        is_scored = any(done.step == checkpoint.step for done in checkpoint.validations)
        needs_score = not is_scored and self.dataset.size("val") > 0
        return "paused" if checkpoint.step >= self.last_step and not needs_score else "running"


def job_for(config: RunConfig, run: Run, dataset: Dataset) -> Job:
    steps = plan_for(config, dataset).steps_per_epoch
    verbs = tuple(read_word_list(locate(config.data.verbs))) if config.data.verbs else ()
    return Job(config, run, dataset, Clock(0, steps, steps * config.train.epochs), verbs)
