"""Renders the page. Whatever a template prints is escaped."""

import functools
import importlib.metadata

import jinja2

from ntc.files import stamp
from ntc.resources import TEMPLATES

NOTHING = "\N{EN DASH}"


def _whole(value: float | None) -> str:
    return NOTHING if value is None else f"{value:,.0f}"


def _share(value: float | None) -> str:
    """Only all and none read as 100% and 0%."""
    if value is None:
        return NOTHING
    return "<0.01%" if 0 < value < 1e-4 else ">99.99%" if 1 - 1e-4 < value < 1 else f"{value:.2%}"


def _span(ends: tuple[float, float] | None, form: str = ".4g") -> str:
    return NOTHING if ends is None else " to ".join(format(end + 0.0, form) for end in ends)


@functools.cache
def _environment() -> jinja2.Environment:
    env = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES / "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    env.filters.update(whole=_whole, share=_share, span=_span)
    return env


def render_page(**variables: object) -> bytes:
    """The same findings give the same bytes: the page holds no time."""
    template = _environment().get_template("page.html.j2")
    text = template.render(variables, version=importlib.metadata.version("ntc"), stamp=stamp("report"))
    return text.encode(errors="backslashreplace")  # a file's name need not be valid text
