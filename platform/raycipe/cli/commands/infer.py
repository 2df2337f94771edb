import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING

from raycipe.cli.output import Output, as_clock

if TYPE_CHECKING:
    from raycipe.inference.infer import Inference

_FAILURES_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("--videos", metavar="URI", help="a folder or S3 prefix, a manifest, or one file")
    source("--features", metavar="URI", help="the same, of feature files with --fps rows a second")
    source("--transcripts", metavar="URI", help="the same, of subtitle files without videos")
    add = parser.add_argument
    add("--out", required=True, metavar="URI", help="a folder or S3 prefix; running again goes on there")
    add(
        "--model",
        dest="models",
        nargs="+",
        action="extend",
        metavar="REF",
        help="up to one each of a step finder, a captioner and a next-step model; without any, no captions",
    )
    add("--prompt", metavar="TEXT", help="for a captioner given as hf:NAME, in place of the default one")
    add(
        "--export",
        dest="exports",
        nargs="+",
        action="extend",
        choices=["parquet", "vtt", "markdown", "youcook2", "jsonld", "subtitles"],
        help="formats besides JSON Lines",
    )
    add("--first", "--limit", dest="limit", type=int, metavar="N", help="only the first N videos")
    add("--dry-run", action="store_true", help="time a few videos and estimate the whole job")
    add("--overwrite", action="store_true", help="replace results that other models or settings made")

    add = parser.add_argument_group("steps and speech").add_argument
    add("--fps", type=float, metavar="F", help="frames per second (default: as the model was trained, else 2)")
    add(
        "--key-frames",
        action=argparse.BooleanOptionalAction,
        help="encode only a few frames of each shot (default: yes, unless a model was trained on every frame)",
    )
    add(
        "--frame-encoder",
        "--encoder",
        dest="encoder",
        metavar="NAME",
        help="the frame encoder, if the model has none (default: SigLIP 2)",
    )
    add("--bank-size", type=int, metavar="N", help="sentences that a text model compares frames with (default: 3000)")
    add(
        "--chapters",
        action=argparse.BooleanOptionalAction,
        help="take the chapters in yt-dlp's .info.json as steps, where none are given (default: yes)",
    )
    add("--min-step", type=float, metavar="SECONDS", help="the shortest step to detect (default: 3)")
    add("--sensitivity", type=float, metavar="F", help="above 1 detects more steps, and below 1 fewer (default: 1)")
    add("--min-cooking", type=float, metavar="P", help="leave out shots less likely to show cooking (default: 0.5)")
    add(
        "--whisper",
        nargs="?",
        const=True,
        metavar="NAME",
        help="transcribe videos without subtitles (default: whisper-tiny, unless the models read no speech)",
    )
    add("--no-whisper", dest="whisper", action="store_const", const=False, help="take speech from subtitles only")
    add(
        "--subtitle-tracks",
        action=argparse.BooleanOptionalAction,
        help="read the subtitles inside a video that has none beside it (default: yes)",
    )
    add("--steer", choices=["none", "step", "video"], help="which guessed ingredients a caption is written from")
    add("-k", type=int, help="next steps to propose after each step (default: 3)")
    add("--seed", type=int, metavar="N", help="seeds the candidates (default: 0)")

    add = parser.add_argument_group("limits and resources").add_argument
    add("--max-failed", type=float, metavar="SHARE", help="the job fails if more files than this do (default: 0.5)")
    add("--max-seconds", type=float, metavar="N", help="refuse longer videos (default: 14400)")
    add("--max-side", type=int, metavar="PIXELS", help="refuse wider or taller videos (default: 4096)")
    add("--stall-seconds", type=float, metavar="N", help="give up on a file that hangs the decoder (default: 60)")
    add("--thumbnails", type=int, metavar="N", help="videos that get thumbnails for the report (default: 200)")
    add("--cache", metavar="URI", help="where features are kept (default: features/ in the store)")
    add(
        "--precision",
        choices=["auto", "float32", "bfloat16"],
        help="the frame encoder's precision (default: the faster)",
    )
    add("--workers", type=int, metavar="N", help="default: one per GPU, else one per core; 0 runs without Ray")
    add("--gpus-per-worker", type=float, metavar="F", help="default: 1 if there are GPUs")


def run(args: argparse.Namespace) -> Output:
    from raycipe.inference.config import InferConfig
    from raycipe.storage.configs import validated

    given = {name: value for name in InferConfig.model_fields if (value := getattr(args, name)) is not None}
    config = validated(InferConfig, given)

    from raycipe.inference.infer import infer

    inference = infer(config, args.store)
    data = asdict(inference) | {"failed": [failure.model_dump() for failure in inference.failed]}
    lines = _estimated(inference) if config.dry_run else _finished(inference)
    lines += [f"Failed: {failure.path}: {failure.reason}" for failure in inference.failed[:_FAILURES_SHOWN]]
    return Output(data, "\n".join(lines))


def _finished(inference: "Inference") -> list[str]:
    lines = [f"{inference.done} done, {inference.skipped} done before, {len(inference.failed)} failed"]
    if inference.done:
        lines.append(f"{as_clock(inference.video_seconds)} of video in {as_clock(inference.seconds)}")
    lines += [f"Models: {', '.join(inference.models) or 'none'}", f"Results: {inference.out}/results"]
    return lines + [f"{kind}: {place}" for kind, place in inference.exports.items()]


def _estimated(inference: "Inference") -> list[str]:
    if (found := inference.estimate) is None:
        return [f"Nothing to do: {inference.skipped} done before"]
    counts = f"{found.videos} to do, of which {found.cached} need no decoding; {inference.skipped} done before"
    if found.seconds is None or found.video_seconds is None:
        return [counts, "No estimate: every video that was tried failed"]
    return [
        counts,
        f"About {as_clock(found.video_seconds)} of video, which will take about {as_clock(found.seconds)} "
        f"on {found.workers or 1} worker(s), going by {found.timed} of the files and the sizes of all",
    ]
