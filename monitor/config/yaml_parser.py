"""Parse YAML into untyped values that keep their line numbers.

YAML's implicit typing is never applied. The schema decides how each scalar is read, so a password such as `0123` or
`no` stays text. No error message quotes a scalar value, because it may be a secret.
"""

import re
from dataclasses import dataclass

import yaml

MAX_NAME_LENGTH = 64
MAX_NODE_COUNT = 100_000  # Aliases let a small file expand exponentially.
MAX_FLOW_DEPTH = 20  # The scanner's run time is quadratic in the nesting depth of brackets.
_STANDARD_TAG_PREFIX = "tag:yaml.org,2002:"
_IMPLICIT_TAGS = ("str", "int", "float", "bool", "null", "timestamp", "map", "seq", "merge", "value")
_QUOTING_HINT = "Put a value in 'single quotes' if it starts with a symbol or contains ': ' or ' #'"


class YamlValueError(ValueError):
    """An invalid value or key, which pydantic reports together with the path of its setting."""

    def __init__(self, message: str, line_number: int) -> None:
        super().__init__(message)
        self.line_number = line_number


class YamlDocumentError(Exception):
    """An error that stops the parsing of the whole document. `line_number` is None if it is unknown."""

    def __init__(self, message: str, line_number: int | None = None) -> None:
        super().__init__(message)
        self.line_number = line_number


@dataclass
class _NodeCounter:
    """Counts the nodes of one document after alias expansion."""

    node_count: int = 0

    def count_node(self, node: yaml.Node) -> None:
        self.node_count += 1
        if self.node_count > MAX_NODE_COUNT:
            raise YamlDocumentError(f"more than {MAX_NODE_COUNT} values. Use fewer aliases", _get_line_number(node))


class YamlValue:
    """A YAML node that can be read as text, as a sequence or as a mapping.

    Children are expanded on demand, so an alias costs nothing until the schema reads it.

    Attributes:
        line_number: The line on which the value starts, counted from 1.
        key_line_number: The line of its key in a mapping, or else `line_number`.
    """

    def __init__(self, node: yaml.Node, counter: _NodeCounter, key_node: yaml.Node | None = None) -> None:
        counter.count_node(node)
        self._node = node
        self._counter = counter
        self._children: dict[str | int, YamlValue] = {}
        self.line_number = _get_line_number(node)
        self.key_line_number = _get_line_number(key_node or node)

    @property
    def is_null(self) -> bool:
        """Whether the value is empty, `null` or `~`."""
        return _is_null(self._node)

    @property
    def is_flow_mapping(self) -> bool:
        """Whether the value is a mapping written in braces."""
        return isinstance(self._node, yaml.MappingNode) and bool(self._node.flow_style)

    @property
    def literal_keys(self) -> list[object]:
        """The unvalidated keys of a mapping, without merged keys. Any other value has none."""
        if not isinstance(self._node, yaml.MappingNode):
            return []
        return [key_node.value for key_node, _ in self._node.value]

    def read_text(self) -> str:
        """Return the text of a scalar, exactly as written.

        Raises:
            ValueError: The value is not a scalar, is null, or has a custom tag.
        """
        self._validate_tag()
        return _read_scalar(self._node)

    def read_sequence(self) -> tuple[YamlValue, ...]:
        """Return the items of a sequence. Null is an empty sequence, and any other value is a single item."""
        self._validate_tag()
        if self.is_null:
            return ()
        item_nodes = self._node.value if isinstance(self._node, yaml.SequenceNode) else [self._node]
        items = tuple(YamlValue(node, self._counter) for node in item_nodes)
        self._children = dict(enumerate(items))
        return items

    def read_mapping(self, example_entry: str) -> dict[str, YamlValue]:
        """Return the entries of a mapping, including those merged with `<<`. Null is an empty mapping.

        Args:
            example_entry: A valid line, for the error message.

        Raises:
            ValueError: The value is not a mapping, or has an invalid or duplicate key.
        """
        self._validate_tag()
        entries = {
            key: YamlValue(value_node, self._counter, key_node)
            for key, (key_node, value_node) in self._collect_entries(self._node, example_entry).items()
        }
        self._children = dict(entries.items())
        return entries

    def find_descendant(self, path: tuple[str | int, ...]) -> YamlValue:
        """Return the deepest value on `path` that has been read. Each element is a mapping key or an item index."""
        if path and path[0] in self._children:
            return self._children[path[0]].find_descendant(path[1:])
        return self

    def _validate_tag(self) -> None:
        if self._node.tag.removeprefix(_STANDARD_TAG_PREFIX) not in _IMPLICIT_TAGS:
            raise ValueError(f"`!` starts a YAML tag, and tags are not supported. {_QUOTING_HINT}")

    def _collect_entries(self, node: yaml.Node, example_entry: str) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """Return the key node and value node for each key. Explicit keys, then earlier merges, take precedence."""
        if _is_null(node):
            return {}
        if not isinstance(node, yaml.MappingNode):
            raise ValueError(
                f"expected indented lines such as `{example_entry}`, with no dash and a space after each colon"
            )
        merged_entries: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        explicit_entries: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key_node, value_node in node.value:
            self._counter.count_node(key_node)
            key = _read_scalar(key_node)
            if key == "<<":
                source_nodes = value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]
                for source_node in reversed(source_nodes):
                    merged_entries |= self._collect_entries(source_node, example_entry)
            elif key in explicit_entries:
                subject = f"`{key}`" if is_valid_name(key) else "this key"
                first_line_number = _get_line_number(explicit_entries[key][0])
                message = f"{subject} is given twice, first on line {first_line_number}"
                raise YamlValueError(message, _get_line_number(key_node))
            else:
                explicit_entries[key] = (key_node, value_node)
        return merged_entries | explicit_entries


class _DepthLimitedLoader(yaml.SafeLoader):
    def fetch_flow_collection_start(self, token_class: type) -> None:
        if self.flow_level >= MAX_FLOW_DEPTH:
            raise RecursionError
        super().fetch_flow_collection_start(token_class)


def parse_yaml(data: bytes) -> YamlValue | None:
    """Return the root value of the YAML document in `data`, or None if it has none.

    Raises:
        YamlDocumentError: `data` is not one valid YAML document.
        RecursionError: The document is nested too deeply.
    """
    try:
        root_node = yaml.compose(data, _DepthLimitedLoader)
    except yaml.MarkedYAMLError as error:
        raise _convert_syntax_error(error) from None
    except yaml.YAMLError:
        raise YamlDocumentError("not UTF-8 text, or contains control characters. Save the file as UTF-8") from None
    return None if root_node is None else YamlValue(root_node, _NodeCounter())


def is_valid_name(name: str) -> bool:
    """Return whether `name` can name a camera, zone, receiver or reader. Names are printed, so a URL cannot."""
    return len(name) <= MAX_NAME_LENGTH and bool(name.strip()) and name.isprintable() and "://" not in name


def _convert_syntax_error(error: yaml.MarkedYAMLError) -> YamlDocumentError:
    """Replace PyYAML's message, which quotes the file and could reveal a password."""
    problem = error.problem or ""
    is_unterminated = "expected ':'" in problem or "end of stream" in problem
    mark = error.context_mark if is_unterminated and error.context_mark else error.problem_mark
    if "'\\t'" in problem:
        message = "YAML does not allow a tab here. Use spaces"
    elif mark and "\N{NO-BREAK SPACE}" in (mark.buffer or ""):
        message = "not valid YAML. The file contains no-break spaces, as pasted text often does. Use ordinary spaces"
    elif "another document" in problem:
        message = "a second document starts here. Remove the `---`"
    else:
        message = f"not valid YAML. Check the indentation, and that a space follows each colon. {_QUOTING_HINT}"
    if mark is None:
        return YamlDocumentError(message)
    return YamlDocumentError(f"column {mark.column + 1}: {message}", mark.line + 1)


def _get_line_number(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.tag.endswith(":null")


def _read_scalar(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise ValueError(f"expected one value, not a list or a mapping. {_QUOTING_HINT}")
    if _is_null(node):
        raise ValueError(f"no value. Give one, or remove the line. {_QUOTING_HINT}")
    if re.search("[\0\ud800-\udfff]", node.value):
        raise ValueError("a backslash escape here produces an invalid character. Use 'single quotes'")
    return str(node.value)
