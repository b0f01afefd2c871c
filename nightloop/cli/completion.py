import os

import click
from click.shell_completion import get_completion_class

from nightloop.errors import program

_SHELLS = ("bash", "zsh", "fish")


@click.command()
@click.argument("shell", type=click.Choice(_SHELLS), required=False)
@click.pass_context
def main(context: click.Context, shell: str | None) -> None:
    """Print the script that completes commands, options and task ids. Default: for $SHELL.

    For bash, put this in ~/.bashrc: eval "$(nightloop completion bash)"
    """
    shell = shell or os.path.basename(os.environ.get("SHELL", ""))
    kind = get_completion_class(shell)
    if not kind:
        raise click.UsageError(f"Name the shell: {', '.join(_SHELLS)}.")
    name = os.path.basename(program())
    click.echo(kind(context.find_root().command, {}, name, "_NIGHTLOOP_COMPLETE").source())
