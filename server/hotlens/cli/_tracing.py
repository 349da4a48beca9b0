"""What the commands that trace a program have in common."""

import click

module_option = click.option(
    "--module", metavar="BINARY", help="Look for the function in this executable or library only."
)
timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0.01, 10**5),
    default=10,
    metavar="SECONDS",
    help="Refuse a call that has not returned by then [default: 10].",
)


class MayRun(click.Command):
    """Takes all that follows ``--`` as the parameter ``command``, so that FUNC can be left out."""

    needs_command = False

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        command = args[split + 1 :]
        is_asking = ctx.resilient_parsing or {*args} & {*ctx.help_option_names}
        if self.needs_command and not (command or is_asking):
            raise click.UsageError("name the program after --", ctx)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["command"] = command
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        piece = "-- COMMAND..." if self.needs_command else "[-- COMMAND...]"
        return [*super().collect_usage_pieces(ctx), piece]


class Tracing(MayRun):
    needs_command = True
