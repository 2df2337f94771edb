"""The page of one run or model."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from raycipe.analysis.arithmetic import arithmetic
from raycipe.analysis.retrieval import retrieval
from raycipe.analysis.selection import selection
from raycipe.analysis.simulation import has_simulator, simulate
from raycipe.analysis.states import pool_of, state_map
from raycipe.analysis.subject import Subject
from raycipe.data.dataset import Dataset
from raycipe.errors import UserError
from raycipe.evaluation.result import Evaluation
from raycipe.reports import analyses, curves
from raycipe.reports.comparison import evaluation_sections
from raycipe.reports.page import SYNTHETIC, Page, Part, Section, quoted, readable_time
from raycipe.reports.tables import heading
from raycipe.reports.trained import Trained
from raycipe.runs.recording import read_metrics
from raycipe.runs.run import Run, Status
from raycipe.serving.model import Model
from raycipe.storage.configs import flatten
from raycipe_models.task import AnyTask
from raycipe_models.text.tokens import readable

log = logging.getLogger(__name__)

ANALYSED_VIDEOS = 100
_RETRIEVED_VIDEOS = 30
_SAMPLES, _CANDIDATES = 5, 3
_SAMPLE_TITLE = "Sample outputs"


@dataclass(frozen=True)
class SampleStep:
    truth: str
    output: str
    candidates: list[str]


@dataclass(frozen=True)
class Sample:
    id: str
    ingredients: list[str]
    steps: list[SampleStep]


def run_page(trained: Trained, evaluations: Sequence[Evaluation], data: Dataset | None, videos: int) -> Page:
    """`data` stands in for the run's own dataset. SVPC's analyses use so many `videos`; 0 leaves them out."""
    status = trained.run.status() if trained.run else None
    lines = read_metrics(trained.run) if trained.run else []
    training, metric = curves.series_of(lines, "train"), trained.config["validation"]["metric"]
    sections = [
        curves.validation_section(trained, curves.series_of(lines, "validation")),
        *evaluation_sections([trained], evaluations),
        *(curves.training_sections(training) if trained.run else []),
        *(_model_sections(trained, data, videos) if trained.protocol != "dense" else []),  # it writes no sentences
        Section("Settings", part=Part("settings", flatten(trained.config))),
    ]
    reads = trained.describe_input()
    facts = {
        "Model": f"{trained.kind}, {trained.config['preset']} preset",
        "Trained on": trained.dataset + f" ({reads})" * bool(reads),
        "Fine-tuned from": trained.parent or "",
        "State": _state(trained.run, trained.state, status) if trained.run and status else trained.state,
        f"Validation {heading(metric)}": f"{trained.metrics[metric]:.2f}" if metric in trained.metrics else "",
        "Speed": curves.throughput(training),
        "Run": trained.run.name if trained.run and trained.run.name != trained.name else "",
        "Registered as": trained.ref if trained.ref and trained.ref != trained.name else "",
    }
    warnings = [*_state_warnings(trained, status), *curves.latent_warnings(trained, training)]
    return Page("Run" if trained.run else "Model", trained.name, facts, sections, warnings)


def _state(run: Run, state: str, status: Status) -> str:
    """`status.last_step` is where the job was to stop, which need not be where the training ends."""
    reached = f"{state} at step {status.step:,}" + f" of {status.last_step:,}" * (status.step < status.last_step)
    if state != "paused":
        return reached
    if status.message:
        return f"{reached}: {status.message}"
    if status.step >= (run.settings()["train"]["max_steps"] or math.inf):
        return f"{reached} by --max-steps"
    sweep = run.record().sweep
    return f"{reached}, at a rung of the sweep {quoted([sweep])}" if sweep else reached


def _state_warnings(trained: Trained, status: Status | None) -> Iterator[str]:
    if trained.synthetic:
        yield SYNTHETIC
    if "transfer" in trained.config and trained.version:
        yield f"This is {trained.version.lineage.parent} with a bridge to video. The curves are in that model's report."
    elif trained.run is None:
        yield "The run that made this model is not in this store, so there are no curves."
    elif status and status.state in ("diverged", "failed"):
        yield f"This run has {status.state}. It said: {status.message}"
    elif trained.state in ("paused", "died"):
        yield f"This run has not ended, and no job is training it. `raycipe runs resume {trained.run.name}` goes on."
    elif status and status.state == "running":
        yield f"This run has not ended. It last wrote on {readable_time(status.updated)}."


def _or_its_reason(title: str, make: Callable[[], Section]) -> Section:
    """A section that cannot be made must not cost the reader the others."""
    try:
        return make()
    except UserError as error:
        return _left_out(title, error)


def _left_out(title: str, error: UserError) -> Section:
    log.warning("warning: %s: %s", title, error)
    return Section(title, f"Left out: {error}.")


def _model_sections(trained: Trained, data: Dataset | None, videos: int) -> list[Section]:
    try:
        task = trained.load_task()
        dataset = data or trained.own_dataset()
        if trained.version:
            Model(task, trained.version, trained.name).check_dataset(dataset)
        elif dataset.manifest.fingerprint != trained.fingerprint:
            dataset = trained.own_dataset()
    except UserError as error:
        return [_left_out(_SAMPLE_TITLE, error)]
    split = next((name for name in ("val", "test") if dataset.size(name)), "train")
    subject = Subject(dataset, split, task=task, model=trained.name, beam=trained.config["validation"]["beam"])
    sections = [_or_its_reason(_SAMPLE_TITLE, lambda: _samples(task, replace(subject, limit=_SAMPLES)))]
    return sections + _analyses(task, replace(subject, limit=videos)) if videos and has_simulator(task) else sections


def _samples(task: AnyTask, subject: Subject) -> Section:
    samples = []
    for record, written in subject.outputs(_CANDIDATES * task.can_sample):
        drawn = written.samples or [[] for _ in written.sentences]
        steps = [
            SampleStep(truth, readable(output), [readable(s) for s in dict.fromkeys(others) if s != output])
            for truth, output, others in zip(record["sentence"], written.sentences, drawn, strict=True)
        ]
        samples.append(Sample(written.id, record["ingredients"], steps))
    intro = f"Drawn at random from the {subject.split} split of {subject.dataset.name}."
    intro += " Each step is predicted from the true ones before it." * (task.predicts == "next_step")
    return Section(_SAMPLE_TITLE, intro, part=Part("samples", samples))


def _analyses(task: AnyTask, subject: Subject) -> list[Section]:
    log.info("Analysing the simulator; --no-analyses leaves this out")
    try:
        videos = simulate(subject)
    except UserError as error:
        return [_left_out(analyses.SELECTION, error)]
    pool, chosen = pool_of(videos), selection(videos)
    # Encoding sentences is the slow part.
    few, stream = replace(subject, limit=min(len(videos), _RETRIEVED_VIDEOS)), task.config.streams[0]
    sections = [
        analyses.selection_section(chosen, chosen.videos[:_SAMPLES]),
        _or_its_reason(analyses.MAP, lambda: analyses.map_section(state_map(pool))),
        analyses.arithmetic_section(arithmetic(pool)),
        _or_its_reason(analyses.RETRIEVAL, lambda: analyses.retrieval_section(retrieval(few, stream=stream))),
    ]
    source = f"On the {subject.split} split of {subject.dataset.name}."
    return [replace(section, intro=f"{source} {section.intro}") for section in sections]
