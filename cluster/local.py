"""Bring up a Ray cluster of several nodes and an S3 server on this machine, until Ctrl-C."""

import argparse
import os
import shlex
import signal
import sys
from contextlib import suppress
from pathlib import Path

from raycipe.cluster.local import STORE, local_cluster
from raycipe.errors import UserError

CHECKOUT = Path(__file__).resolve().parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2, help="besides the head (default 2)")
    parser.add_argument("--cpus", type=int, default=2, help="that each of them declares (default 2)")
    parser.add_argument("--port", type=int, default=8265, help="of the dashboard (default 8265)")
    parser.add_argument("--folder", type=Path, default=CHECKOUT / ".local-cluster", help="keeps the S3 server's data")
    args = parser.parse_args()
    if args.nodes < 1 or args.cpus < 1:
        parser.error("--nodes and --cpus must be 1 or more")
    folder = args.folder.resolve()
    settings = folder / "env"
    os.chdir(CHECKOUT)
    with local_cluster(folder, args.nodes, args.cpus, args.port) as cluster:
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            signal.signal(number, signal.default_int_handler)
        try:
            settings.touch(mode=0o600)
            exports = (f"export {name}={shlex.quote(value)}\n" for name, value in cluster.variables.items())
            settings.write_text("unset AWS_PROFILE AWS_SESSION_TOKEN AWS_ENDPOINT_URL_S3\n" + "".join(exports))
            print(
                f"A head and {args.nodes} node(s) are up, with the store {STORE} and the dashboard at "
                f"{cluster.dashboard}. In another shell:\n"
                "  ray job submit -- python jobs/pretrain.py --workers 2\n"
                f"  source {shlex.quote(str(settings))} && raycipe runs list\n"
                "Ctrl-C ends the cluster and keeps the store.",
                flush=True,
            )
            with suppress(KeyboardInterrupt):
                cluster.s3.process.wait()
        finally:
            settings.unlink(missing_ok=True)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
