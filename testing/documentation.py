"""Read the manual, for tests that check its examples and its coverage."""

import re

from testing.paths import REPOSITORY_DIRECTORY


def read_pages(filename_pattern="*.md"):
    """Return the concatenated text of the pages that match `filename_pattern`, at any depth under docs/."""
    page_paths = sorted((REPOSITORY_DIRECTORY / "docs").rglob(filename_pattern))
    return "\n".join(path.read_text() for path in page_paths)


def find_code_blocks(language, filename_pattern="*.md"):
    """Return the fenced code blocks of `language` in the pages that match `filename_pattern`, in order."""
    return re.findall(rf"```{language}\n(.*?)```", read_pages(filename_pattern), re.DOTALL)
