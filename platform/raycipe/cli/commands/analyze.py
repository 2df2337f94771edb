import argparse
import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from raycipe.cli.main import Action, action_adder
from raycipe.cli.output import Output
from raycipe.errors import UserError

if TYPE_CHECKING:
    from raycipe.analysis.selection import Choice
    from raycipe.analysis.subject import Subject
    from raycipe.reports.page import Section


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_action = action_adder(parser)

    def adder(name: str, action: Action, purpose: str) -> Any:
        add = add_action(name, action, purpose).add_argument
        add("--model", required=action is not _retrieval, metavar="REF", help="such as svpc@best")
        add("--data", help="a dataset's name or URI (default: the model's own)")
        add("--split", default="test", help="train, val or test (default: test)")
        add("--subset", "--limit", dest="limit", type=int, metavar="N", help="use a seeded subset of the videos")
        add("--seed", type=int, default=0, metavar="N")
        add("--out", metavar="FILE", help="also write a page (.html), or the tables (.md, .csv, .tex)")
        return add

    add = adder("selection", _selection, "which ingredients and actions the simulator selects at each step")
    add("--video", nargs="+", action="extend", metavar="ID", help="the videos to show (default: the first three)")
    add = adder("map", _map, "the t-SNE map of raw and changed ingredient states")
    add("--points", type=int, default=2000, metavar="N", help="map at most so many states (default: 2,000)")
    add = adder("arithmetic", _arithmetic, "how often potato + cut tomato - tomato is a cut potato, beside chance")
    add("--cases", type=int, default=2000, metavar="N", help="of each order (default: 2,000)")
    add("--ask", metavar="SUM", help='one question instead, such as "potatoes + cut tomatoes - tomatoes"')
    add = adder("retrieval", _retrieval, "how well the true sentences, and a model's, find their own clips")
    add("--predictions", metavar="FILE", help="captions from a file, as for `score`")
    add("--stream", metavar="S", help="the clips (default: video, else the dataset's other stream)")
    add(
        "--sentence-encoder",
        "--encoder",
        dest="encoder",
        metavar="NAME",
        help="the text encoder aligned with clip features that came as files",
    )
    add("--vectors", nargs=2, metavar=("SENTENCES", "CLIPS"), help="two .npy files, row by row, in place of a dataset")
    add("--cosine", action="store_true", help="rank by cosine, and not by dot product")


def run(args: argparse.Namespace) -> Output:
    from raycipe.reports.page import format_of
    from raycipe.storage.location import locate

    if args.out:
        format_of(locate(args.out))
    return args.action(args)


def _subject(args: argparse.Namespace) -> "Subject":
    from raycipe.analysis.subject import Subject

    return Subject.open(args.model, args.data, split=args.split, limit=args.limit, seed=args.seed, store=args.store)


def _output(
    args: argparse.Namespace, subject: "Subject | None", data: dict[str, Any], section: "Section", more: str = ""
) -> Output:
    from raycipe.reports.exports import as_text
    from raycipe.reports.page import SYNTHETIC, Page, write_page
    from raycipe.storage.location import locate

    about = subject.describe() if subject else {}
    warnings = [SYNTHETIC] if about.get("synthetic") else []
    title = str(subject or args.vectors[0])
    blocks = [f"{title}\n{section.intro}", *map(as_text, section.tables), more, *warnings]
    if args.out:
        write_page(Page("Analysis", title, {}, [section], warnings, exported=[section]), locate(args.out))
        about["path"] = str(locate(args.out))
        blocks.append(f"Wrote {about['path']}")
    return Output(about | data, "\n\n".join(filter(None, blocks)))


def _selection(args: argparse.Namespace) -> Output:
    from raycipe.analysis.selection import selection
    from raycipe.analysis.simulation import simulate
    from raycipe.reports.analyses import selection_section

    subject = _subject(args)
    result = selection(simulate(subject))
    videos = {video.id: video for video in result.videos}
    if unknown := [id for id in args.video or () if id not in videos]:
        raise UserError(f"{', '.join(unknown)}: no such video among those of {subject}. See --split and --limit")
    shown = [videos[id] for id in args.video or list(videos)[:3]]

    def listed(choices: Sequence["Choice"]) -> str:
        marks = {(True, True): "", (True, False): "+", (False, True): "-"}
        return ", ".join(f"{marks[c.selected, c.labelled]}{c.name} {c.probability:.2f}" for c in choices) or "none"

    lines = ["+ is selected but not labelled, and - is labelled but not selected."]
    for video in shown:
        lines += ["", video.id]
        for number, step in enumerate(video.steps, 1):
            lines.append(f"{number:3}. {step.sentence}")
            lines += [f"       ingredients: {listed(step.ingredients)}", f"       actions: {listed(step.actions)}"]
    return _output(args, subject, dataclasses.asdict(result), selection_section(result, shown), "\n".join(lines))


def _map(args: argparse.Namespace) -> Output:
    from raycipe.analysis.simulation import simulate
    from raycipe.analysis.states import pool_of, state_map
    from raycipe.reports.analyses import map_section

    subject = _subject(args)
    result = state_map(pool_of(simulate(subject)), args.points, args.seed)
    hint = "" if args.out else "To see the map, add --out map.html"
    return _output(args, subject, dataclasses.asdict(result), map_section(result), hint)


def _arithmetic(args: argparse.Namespace) -> Output:
    from raycipe.analysis.arithmetic import arithmetic, ask
    from raycipe.analysis.simulation import simulate
    from raycipe.analysis.states import pool_of
    from raycipe.reports.analyses import answers_section, arithmetic_section

    subject = _subject(args)
    pool = pool_of(simulate(subject))
    if args.ask:
        answers = ask(pool, args.ask, args.cases, args.seed)
        return _output(args, subject, {"question": args.ask, "answers": answers}, answers_section(args.ask, answers))
    result = arithmetic(pool, args.cases, args.seed)
    return _output(args, subject, dataclasses.asdict(result), arithmetic_section(result))


def _retrieval(args: argparse.Namespace) -> Output:
    from raycipe.analysis.retrieval import retrieval, retrieval_of_vectors
    from raycipe.reports.analyses import retrieval_section
    from raycipe.storage.location import locate

    if args.vectors:
        if any([args.model, args.data, args.predictions, args.stream, args.encoder, args.limit]):
            raise UserError("--vectors holds both the sentences and the clips: give it without a model or data")
        subject, result = None, retrieval_of_vectors(locate(args.vectors[0]), locate(args.vectors[1]), args.cosine)
    else:
        subject = _subject(args)
        result = retrieval(
            subject, predictions=args.predictions, stream=args.stream, encoder=args.encoder, cosine=args.cosine
        )
    return _output(args, subject, dataclasses.asdict(result), retrieval_section(result))
