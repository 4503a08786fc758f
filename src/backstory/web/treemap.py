"""Lays a repository out as nested rectangles, near to squares (Bruls, Huizing and van Wijk, 2000)."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import sqrt
from posixpath import commonpath, dirname
from typing import Literal, NamedTuple

from msgspec import Struct

from backstory.index.retrieval.status import FileState

WIDTH, HEIGHT = 1000, 560

_LABEL_HEIGHT = 20
_PADDING = 3
_MIN_FRAME_SIDE = 64  # the shorter side of a directory that shows its children
_MIN_TILE_AREA = 200


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Tile(Struct):
    """A `frame` has other tiles drawn over it. A `group` stands for files too small to draw."""

    kind: Literal["file", "frame", "group"]
    path: str  # of the file, or of the directory with a trailing slash
    name: str
    box: Box
    states: Counter[str]  # file count by state


class _TreeNode(NamedTuple):
    name: str  # empty for the group of a directory's small children
    files: Sequence[FileState]
    weight: float


def layout_treemap(files: Sequence[FileState], directory: str = "") -> list[Tile]:
    """Lay out `files`, which are under `directory`. The tile count is bounded by the area."""
    return list(_iter_tiles(files, directory, Box(0, 0, WIDTH, HEIGHT)))


def _iter_tiles(files: Sequence[FileState], directory: str, box: Box) -> Iterator[Tile]:
    nodes = _group_children(files, directory, box.width * box.height)
    for node, child_box in zip(nodes, _squarify([child.weight for child in nodes], box), strict=True):
        path, states = directory + node.name, Counter(file.state for file in node.files)
        if not node.name:
            yield Tile("group", path, f"{len(node.files):,} more", child_box, states)
        elif not node.name.endswith("/"):
            yield Tile("file", path, node.name, child_box, states)
        elif min(child_box.width, child_box.height) < _MIN_FRAME_SIDE:
            yield Tile("group", path, node.name, child_box, states)
        else:
            yield Tile("frame", path, node.name, child_box, states)
            x, y, width, height = child_box
            inner = Box(
                x + _PADDING, y + _LABEL_HEIGHT, width - 2 * _PADDING, height - _LABEL_HEIGHT - _PADDING
            )
            yield from _iter_tiles(node.files, path, inner)


def _group_children(files: Sequence[FileState], directory: str, area: float) -> list[_TreeNode]:
    """Return the children of `directory`, by descending weight."""
    children = defaultdict(list)
    for file in files:
        name, slash, _ = file.path[len(directory) :].partition("/")
        children[name + slash].append(file)
    # The square root keeps one large generated file from hiding the others.
    nodes = [
        _TreeNode(
            _get_common_path(name, descendants, directory),
            descendants,
            sum(sqrt(file.size + 100) for file in descendants),
        )
        for name, descendants in children.items()
    ]
    min_weight = sum(node.weight for node in nodes) * _MIN_TILE_AREA / area
    if len(small_nodes := [node for node in nodes if node.weight < min_weight]) > 1:
        remainder = _TreeNode(
            "", [file for child in small_nodes for file in child.files], sum(b.weight for b in small_nodes)
        )
        nodes = [remainder, *(node for node in nodes if node.weight >= min_weight)]
    return sorted(nodes, key=lambda node: (-node.weight, node.name))


def _get_common_path(name: str, files: Sequence[FileState], directory: str) -> str:
    """`src/main/java/` takes one frame, not three."""
    if not name.endswith("/"):
        return name
    return commonpath(list({dirname(file.path) for file in files}))[len(directory) :] + "/"


def _squarify(weights: list[float], box: Box) -> Iterator[Box]:
    scale = box.width * box.height / (sum(weights) or 1)
    areas = [weight * scale for weight in weights]
    x, y, width, height = box
    while areas:
        side, row_length = min(width, height), 1
        while row_length < len(areas) and _get_worst_aspect_ratio(
            areas[: row_length + 1], side
        ) <= _get_worst_aspect_ratio(areas[:row_length], side):
            row_length += 1
        row, areas = areas[:row_length], areas[row_length:]
        thickness, offset = sum(row) / side, 0.0
        is_vertical = width >= height
        for length in (area / thickness for area in row):
            yield (
                Box(x, y + offset, thickness, length)
                if is_vertical
                else Box(x + offset, y, length, thickness)
            )
            offset += length
        x, width = (x + thickness, width - thickness) if is_vertical else (x, width)
        y, height = (y, height) if is_vertical else (y + thickness, height - thickness)


def _get_worst_aspect_ratio(row: list[float], side: float) -> float:
    """The aspect ratio of the least square tile, if `row` were laid along `side`."""
    square = (sum(row) / side) ** 2
    return max(row[0] / square, square / row[-1])
