import argparse
from typing import TYPE_CHECKING

from raycipe.cli.output import Output
from raycipe.cli.training import next_command

if TYPE_CHECKING:
    from raycipe.serving.bridging import TransferConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="REF", help="a GEPSAN trained on text")
    add("--data", help="a dataset whose training videos give the statistics (the swap needs one)")
    add("--frame-encoder", metavar="NAME", help="the frame encoder, if no --data is given (default: SigLIP 2)")
    add("--register", metavar="NAME", help="default: the model's name and the method")
    add("--config", metavar="FILE", help="a YAML file of transfer settings, which flags override")
    add_transfer_arguments(parser)


def add_transfer_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("zero-shot transfer").add_argument
    add("--method", choices=["memory", "swap"], help="memory projection (default), or the authors' swap of encoders")
    add("--temperature", metavar="T", help="higher averages more sentences (default: 0.02 with centring, else 0.01)")
    add("--centre", action=argparse.BooleanOptionalAction, help="subtract each modality's mean (default: if known)")
    add("--bank-size", metavar="N", help="sentences in the bank (default 3000)")
    add("--bank-data", metavar="DATASET", help="the source of those sentences (default: the model's training data)")


def transfer_of(args: argparse.Namespace, file: str | None = None) -> "TransferConfig":
    from raycipe.serving.bridging import TransferConfig
    from raycipe.storage.configs import read_yaml, validated

    flags = {key: value for key in TransferConfig.model_fields if (value := getattr(args, key)) is not None}
    return validated(TransferConfig, (read_yaml(file) if file else {}) | flags)


def run(args: argparse.Namespace) -> Output:
    from raycipe.serving.zero_shot import zero_shot

    config = transfer_of(args, args.config)
    version = zero_shot(
        args.model, args.data, config, frame_encoder=args.frame_encoder, register=args.register, store=args.store
    )
    parent = version.lineage.parent
    attempt = ["evaluate", "--data", args.data, "--stream", "video"] if args.data else ["predict", "--picture", "FILE"]
    text = f"{version.ref} is {parent}, reading video by the method {config.method}.\n\nTry next:\n  "
    data = {"model": version.ref, "parent": parent, "method": config.method}
    return Output(data, text + next_command(args, *attempt, "--model", version.ref))
