"""``hotlens serve``."""

import click


@click.command()
@click.option("--stdio", is_flag=True, expose_value=False, help="Accepted, as editors pass it.")
def serve() -> None:
    """Run the language server on standard input and output, for an editor."""
    from hotlens.lsp.server import run

    run()
