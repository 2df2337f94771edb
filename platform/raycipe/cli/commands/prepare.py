import argparse

from raycipe.cli.output import Output
from raycipe.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add(
        "--source",
        dest="sources",
        nargs="+",
        action="extend",
        required=True,
        metavar="SRC",
        help="files, folders or S3 prefixes; or sample, or sample:COUNT, for synthetic recipes",
    )
    add("--name", help="default: from the source and its fingerprint")
    add(
        "--sentence-encoder",
        "--encoder",
        dest="encoder",
        metavar="NAME",
        help="a Hugging Face name or folder, the same after static:, or hashing (default: all-MiniLM-L6-v2)",
    )
    add("--int8", action=switch, help="run the sentence encoder in 8-bit integers (default: only all-MiniLM-L6-v2)")
    add("--first", "--limit", dest="limit", metavar="N", help="keep the first N usable records")
    add(
        "--column",
        action="append",
        default=[],
        metavar="NAME=HEADER",
        help="name a column that is not recognised",
    )
    add("--val-share", metavar="F", help="the share of records without a split that go to val (default 0.05)")
    add("--test-share", metavar="F", help="the share of them that go to test (default 0.05)")
    add(
        "--split-by-name",
        action=switch,
        help="records without a split take the one in the name of their file or folder (default: yes)",
    )
    add("--shard-size", metavar="N", help="records per shard (default 512)")
    add("--workers", metavar="N", help="encoding actors (default: one per GPU, else one per core); 0 uses no Ray")
    add("--gpus-per-worker", metavar="F", help="0 to 1 (default: 1 if the cluster has or can get GPUs)")

    add = parser.add_argument_group("written recipes").add_argument
    add(
        "--split-sentences",
        action=switch,
        help="make a step of each sentence (default: yes, except for Recipe1M+)",
    )
    add("--join-names", action=switch, help="write olive oil as olive_oil (default: only for Recipe1M+)")
    add("--min-steps", metavar="N", help="drop and count shorter recipes (default 2)")

    add = parser.add_argument_group("videos").add_argument
    add("--videos", metavar="SRC", help="video files named by id (default: those beside a table of steps)")
    add("--fps", metavar="F", help="frames per second to take from video files (default 2)")
    add("--max-seconds", metavar="S", help="drop and count longer video files (default 4 hours)")
    add("--max-side", metavar="N", help="drop and count video files with a side of more pixels (default 4096)")
    add(
        "--skip-footage",
        action="store_true",
        default=None,
        help="read no pictures or video files, though a table of steps has them",
    )
    add(
        "--keep-pictures",
        action="store_true",
        default=None,
        help="keep one picture of each step, for an untuned hf: vision model",
    )
    add(
        "--frame-encoder",
        metavar="NAME",
        help="for stills and video files: a CLIP-like Hugging Face name, a folder or hashing (default: SigLIP 2)",
    )
    add("--speech", metavar="SRC", help="what is said in each step, which becomes the speech stream")
    add("--transcripts", metavar="SRC", help="timed speech of whole videos, as subtitle files or JSON Lines")
    add(
        "--whisper",
        nargs="?",
        const=True,
        metavar="NAME",
        help="transcribe video files that have no subtitles (default model: whisper-tiny)",
    )

    add = parser.add_argument_group("features from files").add_argument
    add("--text-features", metavar="SRC", help="files of id -> [steps, width], which become the text stream")
    add("--feature-space", metavar="NAME", help="declare that all features given this name are aligned")
    add("--features", metavar="SRC", help="feature files, which become the video stream")
    add("--feature-rows", choices=["step", "frame"], help="what one row of a feature file describes")
    add("--feature-fps", metavar="F", help="rows per second in per-frame features")
    add("--durations", metavar="FILE", help="YouCook2's table of video, duration and frames")
    add(
        "--skip-missing-features",
        action="store_true",
        default=None,
        help="drop and count records without features instead of stopping",
    )
    add(
        "--shuffle-features",
        action="store_true",
        default=None,
        help="make a control: give features and speech to the wrong steps",
    )


def run(args: argparse.Namespace) -> Output:
    from raycipe.data.options import PrepareConfig
    from raycipe.data.preparation.prepare import Preparation
    from raycipe.media.whisper import DEFAULT_WHISPER
    from raycipe.storage.configs import validated
    from raycipe.storage.store import open_store
    from raycipe_models.records import SPLITS

    if not all("=" in pair for pair in args.column):
        raise UserError("--column takes NAME=HEADER, such as --column directions=Method")
    values = {
        key: value for key, value in vars(args).items() if key in PrepareConfig.model_fields and value is not None
    }
    if args.whisper is True:
        values["whisper"] = DEFAULT_WHISPER
    values["columns"] = dict(pair.split("=", 1) for pair in args.column)
    dataset = Preparation(validated(PrepareConfig, values), open_store(args.store)).run(warn=False)
    manifest = dataset.manifest
    splits = {split: dataset.size(split) for split in SPLITS}
    widths = {name: stream.width for name, stream in manifest.streams.items()}
    data = {
        "dataset": dataset.name,
        "uri": str(dataset.root),
        "procedures": sum(splits.values()),
        "steps": sum(shard.steps for shard in manifest.shards),
        "splits": splits,
        "named_splits": manifest.named_splits.counts,
        "named_splits_examples": manifest.named_splits.examples,
        "streams": widths,
        "dropped": manifest.dropped.counts,
        "dropped_examples": manifest.dropped.examples,
        "adjusted": manifest.adjusted.counts,
        "adjusted_examples": manifest.adjusted.examples,
        "fingerprint": manifest.fingerprint,
        "synthetic": manifest.synthetic,
    }
    lines = [
        f"Dataset {dataset.name}{' (synthetic)' * manifest.synthetic}: "
        f"{data['procedures']:,} records, {data['steps']:,} steps",
        "Splits: " + ", ".join(f"{split} {size:,}" for split, size in splits.items()),
        "Streams: " + ", ".join(f"{name} ({width} wide)" for name, width in widths.items()),
        f"Dropped: {manifest.dropped.describe() or 'nothing'}",
        f"Adjusted: {manifest.adjusted.describe() or 'nothing'}",
    ]
    if manifest.named_splits.counts:
        named = manifest.named_splits.describe()
        lines.insert(2, f"Files split by their name or folder: {named}. --no-split-by-name turns that off")
    return Output(data, "\n".join(lines))
