"""Train and run a clothing parser."""

import argparse
import importlib
import io
import pkgutil
import signal
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from sldnet import commands
from sldnet.console import complain, explain

# Each script in tools/ answers to its own name too.
ALIASES = {
    "prepare_dataset": "prepare",
    "build_pairs_lmdb": "pairs",
    "train_net": "train",
    "test_net": "test",
    "export_onnx": "export",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one subcommand and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # File names need not be valid text.
    words = list(sys.argv[1:] if argv is None else argv)
    if words:
        words[0] = ALIASES.get(words[0], words[0])
    args = _parser(words[0] if words else None).parse_args(words)
    try:
        with _device(args):
            return args.run_command(args) or 0
    except KeyboardInterrupt:
        print("sldnet: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except Exception as error:
        message = explain(error)
        if message is None:
            raise
        complain(message)
        return 1


def _device(args: argparse.Namespace) -> AbstractContextManager[None]:
    if getattr(args, "gpu", None) is None:
        return nullcontext()
    from sldnet.device import on_device  # Loads Caffe, which some commands do without.

    return on_device(args.gpu)


def _parser(wanted: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sldnet", description=__doc__)
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    modules = {m.name.replace("_", "-"): m.name for m in pkgutil.iter_modules(commands.__path__)}
    # Importing only the command that was asked for keeps the start quick.
    for name in [wanted] if wanted in modules else modules:
        module = importlib.import_module(f"{commands.__name__}.{modules[name]}")
        description = module.__doc__ or ""
        subparser = subparsers.add_parser(
            name,
            help=description.partition("\n")[0],
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(subparser)
        subparser.set_defaults(run_command=module.run)
    return parser
