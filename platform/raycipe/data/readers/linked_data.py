"""The recipes in a web page's schema.org data (JSON-LD), which also describes the site, the author and more."""

import re
from collections.abc import Callable, Iterator
from typing import Any

LINKED_DATA_KEYS = frozenset({"@context", "@graph", "@type"})
_RECIPE_TYPE = re.compile(r"(.*[/:])?recipe", re.IGNORECASE)
_DEEPEST = 6

Node = dict[str, Any]


def recipe_nodes(value: Any, has_directions: Callable[[Node], bool]) -> list[Node] | None:
    """None if `value` is no such data. A recipe without directions counts only on a page that has no other."""
    nodes = list(_nodes(value, has_directions, _DEEPEST))
    if all(LINKED_DATA_KEYS.isdisjoint(node) for node in nodes):
        return None
    recipes = list(filter(has_directions, nodes)) or list(filter(_is_recipe, nodes))[:1]
    # A plain record may only quote such data, say for its author.
    return None if not recipes and isinstance(value, dict) and LINKED_DATA_KEYS.isdisjoint(value) else recipes


def _nodes(value: Any, is_leaf: Callable[[Node], bool], depth: int) -> Iterator[Node]:
    if isinstance(value, dict):
        yield value
        value = [] if is_leaf(value) else list(value.values())
    if isinstance(value, list) and depth:
        for item in value:
            yield from _nodes(item, is_leaf, depth - 1)


def _is_recipe(node: Node) -> bool:
    types = node.get("@type")
    return any(_RECIPE_TYPE.fullmatch(str(name)) for name in (types if isinstance(types, list) else [types]))
