"""Render the HTML page of a report, and recognise a page that an earlier run wrote."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monitor.common.errors import UserError

PAGE_NAME = "index.html"
_HEADER_BYTES = 4096


def render_template(template_name: str, **variables: object) -> str:
    """Render a file of the `templates` directory. All variables are escaped."""
    from jinja2 import Environment, PackageLoader, StrictUndefined  # A scan without a report does not need it.

    loader = PackageLoader(__package__)
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=StrictUndefined)
    return environment.get_template(template_name).render(variables)


def has_generator_tag(page_path: Path, generator: str) -> bool:
    """Return whether the page's `generator` meta tag has the given content. Raises `OSError` if it is unreadable."""
    with page_path.open("rb") as page_file:
        return f'<meta name="generator" content="{generator}">'.encode() in page_file.read(_HEADER_BYTES)


@contextmanager
def translate_write_errors(output_path: Path) -> Iterator[None]:
    """Convert an `OSError` into a `UserError` that names `output_path`."""
    try:
        yield
    except OSError as error:
        raise UserError(
            f"{output_path}: cannot write the report ({error.strerror}). Choose another directory."
        ) from None
