"""Exact nearest neighbours that stay cheap while points keep arriving.

Each run has several trees of bounding boxes, whose leaves split in two when full. Distances are squared.
Ties go to the lower id, so that answers do not depend on the order in which a tree was built.
"""

from typing import NamedTuple

import numpy as np

from agents.arrays import Array, grown, kernel

LEAF = 32


class Nodes(NamedTuple):
    """Arrays of (runs, nodes, ...). A run's first nodes are the roots of its trees."""

    child: Array  # the first of two adjacent children; 0 in a leaf
    size: Array  # points at or below the node
    low: Array
    high: Array
    ids: Array
    points: Array  # (features, LEAF), so that a leaf's distances vectorise
    reach: Array  # for each kind of list, no point below keeps a neighbour farther than this


@kernel
def _box_distance(low: Array, high: Array, run: int, node: int, points: Array, row: int) -> float:
    total = np.float32(0)
    for axis in range(points.shape[1]):
        x = points[row, axis]
        gap = max(low[run, node, axis] - x, x - high[run, node, axis], np.float32(0))
        total += gap * gap
    return total  # type: ignore[return-value]


@kernel
def _leaf_distances(leaves: Array, run: int, node: int, points: Array, row: int, out: Array) -> None:
    for slot in range(LEAF):
        out[slot] = 0
    for axis in range(points.shape[1]):
        x = points[row, axis]
        for slot in range(LEAF):
            gap = leaves[run, node, axis, slot] - x
            out[slot] += gap * gap


@kernel
def _admit(ids: Array, distances: Array, row: int, new: int, distance: float) -> None:
    """Put a point in its place in a sorted list, dropping the last."""
    place = ids.shape[1] - 1
    while place and (
        distance < distances[row, place - 1]
        or (distance == distances[row, place - 1] and new < ids[row, place - 1])
    ):
        ids[row, place], distances[row, place] = ids[row, place - 1], distances[row, place - 1]
        place -= 1
    ids[row, place], distances[row, place] = new, distance


@kernel
def _enter(nodes: Nodes, run: int, node: int, new: int, point: Array) -> None:
    """Count a point in at a node, and keep it there if that is a leaf."""
    slot = nodes.size[run, node]
    nodes.size[run, node] += 1
    for axis in range(len(point)):
        x = point[axis]
        nodes.low[run, node, axis] = min(nodes.low[run, node, axis], x) if slot else x
        nodes.high[run, node, axis] = max(nodes.high[run, node, axis], x) if slot else x
    for kind in range(nodes.reach.shape[2]):
        nodes.reach[run, node, kind] = np.inf
    if not nodes.child[run, node]:
        nodes.ids[run, node, slot] = new
        for axis in range(len(point)):
            nodes.points[run, node, axis, slot] = point[axis]


@kernel
def _split(nodes: Nodes, run: int, node: int, first_child: int, point: Array) -> None:
    """Halve a full leaf across its widest side. `point` is scratch space."""
    widest, width = 0, -1.0
    for axis in range(len(point)):
        if nodes.high[run, node, axis] - nodes.low[run, node, axis] > width:
            widest, width = axis, nodes.high[run, node, axis] - nodes.low[run, node, axis]
    for slot in range(LEAF):
        x, rank = nodes.points[run, node, widest, slot], 0
        for other in range(LEAF):
            y = nodes.points[run, node, widest, other]
            rank += (y < x) | ((y == x) & (other < slot))
        for axis in range(len(point)):
            point[axis] = nodes.points[run, node, axis, slot]
        _enter(nodes, run, first_child + rank // (LEAF // 2), nodes.ids[run, node, slot], point)
    nodes.child[run, node] = first_child


@kernel
def _insert(nodes: Nodes, used: Array, runs: Array, trees: Array, ids: Array, points: Array) -> None:
    scratch = np.empty(points.shape[1], np.float32)
    for row in range(len(runs)):
        run, node = runs[row], trees[row]
        _enter(nodes, run, node, ids[row], points[row])
        while nodes.child[run, node]:
            node = nodes.child[run, node]
            left = _box_distance(nodes.low, nodes.high, run, node, points, row)
            right = _box_distance(nodes.low, nodes.high, run, node + 1, points, row)
            if right < left or (right == left and nodes.size[run, node + 1] < nodes.size[run, node]):
                node += 1
            _enter(nodes, run, node, ids[row], points[row])
        if nodes.size[run, node] == LEAF:
            _split(nodes, run, node, used[run], scratch)
            used[run] += 2


@kernel
def _nearest(nodes: Nodes, runs: Array, trees: Array, points: Array, ids: Array, distances: Array) -> None:
    child, count, low, high, members, leaves, _ = nodes
    stack, bounds = np.empty(child.shape[1], np.int64), np.empty(child.shape[1], np.float32)
    found = np.empty(LEAF, np.float32)
    last = ids.shape[1] - 1
    for row in range(len(runs)):
        run = runs[row]
        stack[0], bounds[0], top = trees[row], 0, 1
        while top:
            top -= 1
            node = stack[top]
            if bounds[top] > distances[row, last]:
                continue
            first = child[run, node]
            if first:
                left = _box_distance(low, high, run, first, points, row)
                right = _box_distance(low, high, run, first + 1, points, row)
                stack[top], bounds[top] = first + (left <= right), max(left, right)
                stack[top + 1], bounds[top + 1] = first + (left > right), min(left, right)
                top += 2
                continue
            _leaf_distances(leaves, run, node, points, row, found)
            for slot in range(count[run, node]):
                distance, new = found[slot], members[run, node, slot]
                if distance < distances[row, last] or (
                    distance == distances[row, last] and new < ids[row, last]
                ):
                    _admit(ids, distances, row, new, distance)


@kernel
def _offer(
    nodes: Nodes,
    root: int,
    runs: Array,
    kinds: Array,
    new_ids: Array,
    points: Array,
    ids: Array,
    distances: Array,
    radii: Array,
    stale: Array,
    changed: Array,
) -> int:
    child, count, low, high, members, leaves, reach = nodes
    _, capacity, n_kinds = radii.shape
    visited = np.empty(child.shape[1], np.int64)
    found = np.empty(LEAF, np.float32)
    n_changed = 0
    for row in range(len(runs)):
        run, kind = runs[row], kinds[row]
        visited[0], done, queued = root, 0, 1
        while done < queued:
            node = visited[done]
            done += 1
            first = child[run, node]
            if first:
                for below in range(first, first + 2):
                    if _box_distance(low, high, run, below, points, row) < reach[run, below, kind]:
                        visited[queued] = below
                        queued += 1
                continue
            _leaf_distances(leaves, run, node, points, row, found)
            widest = np.float32(0)
            for slot in range(count[run, node]):
                member = members[run, node, slot]
                if found[slot] < radii[run, member, kind]:
                    entry = (run * capacity + member) * n_kinds + kind
                    _admit(ids, distances, entry, new_ids[row], found[slot])
                    radii[run, member, kind] = distances[entry, ids.shape[1] - 1]
                    if not stale[entry]:
                        stale[entry] = True
                        changed[n_changed] = entry
                        n_changed += 1
                widest = max(widest, radii[run, member, kind])
            reach[run, node, kind] = widest
        for place in range(queued - 1, -1, -1):
            node = visited[place]
            first = child[run, node]
            if first:
                reach[run, node, kind] = max(reach[run, first, kind], reach[run, first + 1, kind])
    return n_changed


class Forest:
    """For each run, one tree for each kind of point, and one of watchers that keep their nearest of each kind.

    The watchers' lists are `ids` and `distances`: (runs, watcher, kind, k), nearest first, padded with -1 and ∞.
    """

    def __init__(self, runs: int, kinds: int, features: int, k: int) -> None:
        self.kinds, self.k = kinds, k
        shapes = [(), (), (features,), (features,), (LEAF,), (features, LEAF), (kinds,)]
        types = [np.int64, np.int32, np.float32, np.float32, np.int32, np.float32, np.float32]
        self.nodes = Nodes(*(np.zeros((runs, kinds + 1, *s), t) for s, t in zip(shapes, types, strict=True)))
        self.used = np.full(runs, kinds + 1)
        self.ids = np.zeros((runs, 1, kinds, k), np.int32)
        self.distances = np.zeros((runs, 1, kinds, k), np.float32)
        self.radii = np.zeros((runs, 1, kinds), np.float32)  # each list's last distance, packed for scans
        self.stale = np.zeros((runs, 1, kinds), np.bool_)

    def reserve(self, size: int) -> None:
        """Make room for `size` points and as many watchers in every run."""
        # A leaf is at least half full and has about one inner node to go with it.
        self.nodes = Nodes(*(grown(array, self.kinds + 3 + 8 * size // LEAF) for array in self.nodes))
        self.ids, self.distances = grown(self.ids, size), grown(self.distances, size)
        self.radii, self.stale = grown(self.radii, size), grown(self.stale, size)

    def clear(self, run: int) -> None:
        self.nodes.child[run] = self.nodes.size[run] = 0
        self.used[run] = self.kinds + 1

    def nearest(self, runs: Array, kinds: Array, points: Array) -> tuple[Array, Array]:
        """(n, k) ids and distances of the nearest to each of (n, F) `points`."""
        ids = np.full((len(runs), self.k), -1, np.int32)
        distances = np.full(ids.shape, np.inf, np.float32)
        _nearest(self.nodes, runs, kinds, points, ids, distances)
        return ids, distances

    def add(self, runs: Array, kinds: Array, ids: Array, points: Array) -> Array:
        """Add points, whose ids rise. Returns the lists that changed, as flat (run, watcher, kind) indices."""
        ids = ids.astype(np.int32)
        _insert(self.nodes, self.used, runs, kinds, ids, points)
        lists = self.ids.reshape(-1, self.k), self.distances.reshape(-1, self.k)
        stale, changed = self.stale.reshape(-1), np.empty(self.stale.size, np.int64)
        count = _offer(self.nodes, self.kinds, runs, kinds, ids, points, *lists, self.radii, stale, changed)
        stale[changed[:count]] = False
        return changed[:count]

    def watch(self, runs: Array, ids: Array, points: Array) -> Array:
        """Add watchers. Returns their lists, as `add` does."""
        _insert(self.nodes, self.used, runs, np.full(len(runs), self.kinds), ids.astype(np.int32), points)
        each_run, kinds = runs.repeat(self.kinds), np.tile(np.arange(self.kinds), len(runs))
        where = each_run, ids.repeat(self.kinds), kinds
        self.ids[where], distances = self.nearest(each_run, kinds, points.repeat(self.kinds, axis=0))
        self.distances[where], self.radii[where] = distances, distances[:, -1]
        return np.asarray(np.ravel_multi_index(where, self.radii.shape))
