"""The `clarray` command."""

import argparse
import os
import sys
from collections.abc import Sequence

from clarray.accel import command as accel


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] == "run":  # a script must not wait for the rest of clarray to be imported
        return accel.main(arguments[1:], "clarray run")
    return _own_command(arguments)


def _own_command(arguments: Sequence[str]) -> int:
    import clarray
    from clarray._cli import bench, check, demo, info, tune
    from clarray.backends.support import options

    parser = argparse.ArgumentParser(prog="clarray", description=clarray.__doc__)
    parser.add_argument("--version", action="version", version=f"clarray {clarray.__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for name, module in (("demo", demo), ("info", info), ("check", check), ("bench", bench), ("tune", tune)):
        command = commands.add_parser(name, help=(module.__doc__ or "").partition("\n")[0], description=module.__doc__)
        command.add_argument("--device", help="gpu, cpu, an index, part of a name, or numpy")
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    commands.add_parser("run", help=(accel.__doc__ or "").partition("\n")[0])
    given = parser.parse_args(arguments)
    try:
        # Not `clarray.config`, which would open the device before `check` can have it tried afresh.
        changes = {} if given.device is None else {"device": options.parse("device", given.device)}
        with options.Change(changes, is_for_a_block=True):
            return int(given.run(given))
    except BrokenPipeError:  # as under `clarray info | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, MemoryError, OSError, clarray.DeviceError) as error:
        print(f"clarray: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
