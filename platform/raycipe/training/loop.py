"""The training loop. It knows no model and no Ray, and always starts from the run's latest checkpoint."""

import dataclasses
import io
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import pyarrow as pa
import torch

from raycipe.data.dataset import rebatch
from raycipe.data.plan import Unit
from raycipe.errors import Diverged
from raycipe.registry.model_files import task_from_files, task_to_files
from raycipe.runs.checkpoints import Checkpoint, Checkpoints
from raycipe.runs.recording import Recorder
from raycipe.runs.run import Status, Validation
from raycipe.training.average import WeightAverage
from raycipe.training.group import Group
from raycipe.training.job import Job, plan_for
from raycipe.training.update import Prepared, Updater
from raycipe.training.validation import Validator
from raycipe.utils.threads import ahead
from raycipe_models.schedules import Clock
from raycipe_models.seeds import derive_seed

Reader = Callable[[Sequence[Unit], Sequence[str]], Iterable[pa.Table]]
_BATCHES_AHEAD = 2


def read_directly(units: Sequence[Unit], streams: Sequence[str]) -> Iterator[pa.Table]:
    return (unit.read(streams) for unit in units)


def fit(job: Job, group: Group, threads: int | None = None, read: Reader = read_directly) -> None:
    """Train until the run ends or the group is stopped. The outcome, divergence included, is in the run's status."""
    with ExitStack() as cleanup:
        cleanup.enter_context(_torch_settings(group.device, threads))
        loop = _Loop(job, group, cleanup)
        try:
            loop.train(read)
        except Diverged as error:
            if loop.recorder:
                loop.recorder.status.state, loop.recorder.status.message = "diverged", str(error)
                loop.recorder.flush()
        if loop.recorder:
            loop.recorder.wait()


@contextmanager
def _torch_settings(device: torch.device, threads: int | None) -> Iterator[None]:
    threads_before, was_deterministic = torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
    torch.set_num_threads(threads or threads_before)
    # Several CPU threads would otherwise add up an indexed gradient in any order.
    torch.use_deterministic_algorithms(device.type == "cpu")
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch.set_num_threads(threads_before)
        torch.use_deterministic_algorithms(was_deterministic)


class _Loop:
    def __init__(self, job: Job, group: Group, cleanup: ExitStack) -> None:
        self.job, self.config, self.group = job, job.config, group
        self.checkpoints = Checkpoints(job.run)
        record = job.run.record()
        self.plan = plan_for(job.config, job.dataset, group.size, record.even_batches, record.even_order)
        saved = group.gather(self.checkpoints.latest() if group.leads else None)[0]
        assert saved is not None, "a run is given its first checkpoint before any worker starts"
        self.saved, self.step, self.validations = saved, saved.step, list(saved.validations)

        self.task = task_from_files(self.checkpoints.read(saved, "model"), job.run).to(group.device).train()
        self.average = WeightAverage(self.task, self.config.optim.ema_decay)
        train = self.config.train
        self.updater = Updater(
            self.task,
            self.config.optim,
            group,
            accumulate=train.accumulate,
            precision=train.precision,
            feature_noise=train.feature_noise,
        )
        for data in self.checkpoints.read(saved, "resume").values():
            resume = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
            self.task.load_state_dict(resume["trained"], strict=False)
            self.updater.optimizer.load_state_dict(resume["optimizer"])

        self.validator = Validator(job, self.task, group, cleanup)
        self.recorder = None
        if group.leads:
            status = Status(attempt=job.run.attempt, step=self.step, last_step=job.last_step, workers=group.size)
            status.validations = self.validations
            self.recorder = cleanup.enter_context(closing(Recorder(job.run, status)))
        self.pending: list[dict[str, torch.Tensor]] = []
        self.pending_rows = 0
        self.logged_at = self.saved_at = time.monotonic()

    def train(self, read: Reader) -> None:
        steps, start, rank = self.job.last_step - self.step, self.saved.position, self.group.rank
        if self.job.state_at(self.saved) != "running":
            return
        if steps <= 0:
            self._validate(scheduled=False)
            self._save()
        tables = read(self.plan.units(start, steps, rank), self.task.config.streams)
        for batch in self._prepared(rebatch(tables, self.plan.sizes(start, steps, rank))):
            self._update(batch)
            scheduled = self.step == self.job.clock.total_steps or self._every(
                self.config.validation.every_steps or self.job.clock.steps_per_epoch
            )
            validates = scheduled or self.step == self.job.last_step
            saves = validates or self._every(self.config.checkpoint.every_steps) or self.group.is_stopping
            if saves or self._every(self.config.train.log_every):
                saves |= self._log()
            if validates:
                self._validate(scheduled)
            if saves:
                self._save()
                if self.group.is_stopping or self.job.state_at(self.saved) != "running":
                    return
            if self.recorder:
                self.recorder.tick(self.step)

    def _prepared(self, batches: Iterable[pa.Table | None]) -> Iterator[Prepared]:
        """For a GPU, batches are read, collated and pinned while it works. On a CPU that would only compete."""
        prepared = (
            self.updater.prepare(records, derive_seed(self.config.seed, step))
            for step, records in enumerate(batches, self.step)
        )
        if self.group.device.type != "cuda":
            return prepared
        # A new thread would pin through the first GPU, and take memory there.
        return ahead(prepared, _BATCHES_AHEAD, partial(torch.cuda.set_device, torch.cuda.current_device()))

    def _every(self, steps: int | None) -> bool:
        return steps is not None and self.step % steps == 0

    def _clock(self, step: int) -> Clock:
        return dataclasses.replace(self.job.clock, step=step)

    def _update(self, batch: Prepared) -> None:
        # Seeding every step makes the noise a function of the position, so no generator needs saving.
        torch.manual_seed(derive_seed(self.config.seed, self.step, self.group.rank))
        clock = self._clock(self.step)
        self.pending.append(self.updater.backward(batch, clock, derive_seed(self.config.seed, self.step)))
        self.pending_rows += batch.rows
        self.updater.step(clock)
        self.average.update(self.step)
        self.step += 1

    def _log(self) -> bool:
        """Average the losses since the last call, the only time they leave the device. Returns if a save is due."""
        sums: dict[str, float] = defaultdict(float)
        for losses in self.pending:
            for name, loss in losses.items():
                sums[name] += float(loss)
        minutes = self.config.checkpoint.every_minutes
        is_due = minutes is not None and time.monotonic() - self.saved_at >= 60 * minutes
        gathered = self.group.gather((sums, self.pending_rows, is_due))
        means = {name: sum(part[name] for part, _, _ in gathered) / len(self.pending) for name in gathered[0][0]}
        self._require_finite({f"the {name} loss": value for name, value in means.items()})
        if self.recorder:
            clock = self._clock(self.step - 1)
            self.recorder.status.losses = means
            values = {f"loss/{name}": value for name, value in means.items()} | self.task.annealed(clock)
            values["lr"] = self.config.optim.lr_at(clock)
            values["epoch"] = self.step / clock.steps_per_epoch
            values["records_per_second"] = sum(rows for _, rows, _ in gathered) / (time.monotonic() - self.logged_at)
            self.recorder.record("train", self.step, values)
        self.pending, self.pending_rows, self.logged_at = [], 0, time.monotonic()
        return gathered[0][2]

    def _require_finite(self, values: dict[str, float]) -> None:
        for name, value in values.items():
            if not math.isfinite(value):
                raise Diverged(
                    f"training diverged: {name} is {value} by step {self.step}. The checkpoint of step "
                    f"{self.saved.step} is intact. Start a new run with a lower --optim.lr, or with --optim.clip_norm"
                )

    def _require_finite_weights(self) -> None:
        largest = torch.nn.utils.get_total_norm(self.task.parameters(), math.inf)
        self._require_finite({"a weight": float(largest)})

    def _validate(self, scheduled: bool) -> None:
        if not self.validator.pieces:
            return
        self._require_finite_weights()
        with self.average.applied():
            metrics = self.validator()
        self._require_finite({f"the validation {name}": value for name, value in metrics.items()})
        name = self.checkpoints.name_at(self.step)
        self.validations.append(Validation(step=self.step, metrics=metrics, checkpoint=name, scheduled=scheduled))
        floors = self.validator.floors
        if self.recorder:
            self.recorder.record("validation", self.step, metrics)
            self.recorder.status.floors = floors

    def _save(self) -> None:
        self._require_finite_weights()
        position = self.plan.advance(self.saved.position, self.step - self.saved.step)
        update = {"step": self.step, "position": position, "validations": list(self.validations)}
        self.saved = self.saved.model_copy(update=update)
        if self.recorder:
            self.recorder.wait_for_checkpoint()  # so that memory never holds two
            resume = io.BytesIO()
            trained = {name: parameter.detach() for name, parameter in self.average.trained.items()}
            torch.save({"optimizer": self.updater.optimizer.state_dict(), "trained": trained}, resume)
            with self.average.applied():
                model = task_to_files(self.task)
            self.recorder.status.step, self.recorder.status.state = self.step, self.job.state_at(self.saved)
            self.recorder.commit(partial(self._upload, self.saved, model, resume.getvalue()))
        self.logged_at = self.saved_at = time.monotonic()

    def _upload(self, state: Checkpoint, model: dict[str, bytes], resume: bytes) -> None:
        saved = self.checkpoints.save(state, model, resume)
        self.checkpoints.prune(saved, self.config.validation.metric, self.config.checkpoint.keep_best)
