"""One module for each subcommand of `sldnet`.

A module has a docstring, `add_arguments(parser)` and `run(args)`. It imports anything heavy
inside `run`, so that `--help` is quick.
"""

import argparse


def positive_int(text: str) -> int:
    """An argparse type for counts."""
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
