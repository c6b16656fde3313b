"""What is kept of a run's files when they do not all fit a workspace. A build must not cost a member its edits."""

from collections import Counter

from moot_workers.sandbox.tree import Tree
from moot_workers.sandbox.types import Changes
from moot_workers.sandbox.workspace import parents


def within(room: int, changes: Changes, tree: Tree) -> tuple[Changes, list[str]]:
    """Without the heaviest of the new folders and files, which are named. It may still not fit."""
    new = (path for path in changes if path not in tree.kinds)
    tops = {path: [path, *(above for above in parents(path) if above not in tree.kinds)][-1] for path in new}
    weights = Counter[str | None]()
    for path, file in changes.items():
        weights[tops.get(path)] += len(file.content) if file else 0
    excess, dropped = weights.total() - room, set()
    for top, weight in weights.most_common():
        if top and excess > 0:
            excess -= weight
            dropped.add(top)
    return {path: file for path, file in changes.items() if tops.get(path) not in dropped}, sorted(dropped)
