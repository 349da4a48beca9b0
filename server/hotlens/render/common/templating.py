"""HTML and SVG from templates. Every value is escaped, and stripped of control characters."""

from functools import cache
from typing import TYPE_CHECKING

from hotlens.model.metrics import counted, format_share, format_value
from hotlens.render.common.plain import printable

if TYPE_CHECKING:
    from jinja2 import Environment
    from markupsafe import Markup


def render(template: str, **values: object) -> "Markup":
    from markupsafe import Markup

    text = _environment().get_template(template).render(values)
    return Markup(printable(text, keep="\n\t"))


def page(title: str, body: "Markup", nonce: str, scripts: tuple[str, ...] = ()) -> str:
    """Wrap a body in a page that loads nothing, and runs only the named scripts of ours.

    A click on anything with ``data-file`` and ``data-line`` opens that line: in the editor from
    a panel, and in the annotated source from a report.
    """
    return str(render("page.html", title=title, body=body, nonce=nonce, scripts=scripts))


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("hotlens.render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(value=format_value, share=format_share, counted=counted)
    return environment
