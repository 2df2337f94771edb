"""The recipes in a web page's schema.org data (JSON-LD), which also describes the site, the author and more."""

from collections.abc import Callable, Iterator
from typing import Any

LINKED_DATA_KEYS = frozenset({"@context", "@graph", "@type"})
_DEEPEST = 6

Node = dict[str, Any]


def recipe_nodes(value: Any, is_recipe: Callable[[Node], bool]) -> list[Node] | None:
    """None if `value` is no such data. The contents decide, as links and ratings have the type `Recipe` too."""
    nodes = list(_nodes(value, is_recipe, _DEEPEST))
    if all(LINKED_DATA_KEYS.isdisjoint(node) for node in nodes):
        return None
    recipes = list(filter(is_recipe, nodes))
    # A plain record may only quote such data, say for its author.
    return None if not recipes and isinstance(value, dict) and LINKED_DATA_KEYS.isdisjoint(value) else recipes


def _nodes(value: Any, is_leaf: Callable[[Node], bool], depth: int) -> Iterator[Node]:
    if isinstance(value, dict):
        yield value
        value = [] if is_leaf(value) else list(value.values())
    if isinstance(value, list) and depth:
        for item in value:
            yield from _nodes(item, is_leaf, depth - 1)
