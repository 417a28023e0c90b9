"""With no command, checks the installation: prints its facts, and times a few products."""

import argparse
import sys
from typing import NoReturn

from torch_tcmm.commands.check import check
from torch_tcmm.commands.run import UsageError, run


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tcmm: {message}\n")


def make_parser() -> Parser:
    parser = Parser(prog="python -m torch_tcmm", description=__doc__, allow_abbrev=False)
    command = parser.add_subparsers(dest="command").add_parser(
        "run",
        usage="python -m torch_tcmm run [options] script.py [ARGS]",
        help="run an unchanged script with its CUDA products on tcmm",
        allow_abbrev=False,
    )
    command.add_argument(
        "--precision", help="for float32: ieee, tf32, bf16x6 or fp16x3; for half precision: fp8"
    )
    command.add_argument(
        "--batch-invariant", action="store_true", help="make bits independent of the batch"
    )
    command.add_argument(
        "--report", action="store_true", help="afterwards, list and time the script's products"
    )
    command.add_argument(
        "--tune",
        metavar="FILE",
        help="load this tuning if it exists; afterwards, time the products that it lacks into it",
    )
    command.add_argument("script", nargs=argparse.REMAINDER, help="the script and its arguments")
    return parser


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    if arguments.command is None:
        return check()
    argv = arguments.script[1:] if arguments.script[:1] == ["--"] else arguments.script
    if not argv:
        parser.error("run needs a script, as in: python -m torch_tcmm run train.py")
    try:
        run(argv, arguments.precision, arguments.batch_invariant, arguments.report, arguments.tune)
    except UsageError as error:
        parser.error(str(error))
    return 0


if __name__ == "__main__":
    sys.exit(main())
