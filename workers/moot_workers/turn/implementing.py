"""The pen-holder's turn: what its workspace holds when it answers becomes the patch."""

from dataclasses import replace

from moot.engine.runtime import Locked
from moot.protocol.answer import Part
from moot.protocol.implementing.patch import Patch
from moot.snapshot import paths
from moot.snapshot.manifest import Manifest, Omission, digest
from moot.store import patches, snapshots
from moot_workers.patching import diff
from moot_workers.sandbox.types import Changes
from moot_workers.tools import project
from moot_workers.tools.project import Project
from moot_workers.turn.journal import Parked
from moot_workers.turn.planning import Planning
from moot_workers.turn.steps import Step

SHOWN = 200_000  # characters of the diff


class Implementing(Planning):
    def conclude(self, given: Part, steps: list[Step]) -> Part | Parked | None:
        """Its checks, like all later work, get what git makes of the patch, and not what the workspace held."""
        worker, lease = self.commands.worker, self.lease
        base = project.load(worker, lease.owner, lease.summons.base)
        edits = base.changes_to(self.commands.project.edited(self.journal.workspace))
        made = diff.make(base, edits)
        problems = made.problems
        changes: Changes = {}
        try:
            changes = diff.apply(base, made.text) if made.text else {}
        except diff.DoesNotApply as error:
            problems += (str(error),)
        manifest = _manifest(base, changes)
        patch = Patch(
            snapshot=manifest.id,
            tree=manifest.tree,
            sha256=digest(made.text.encode()),
            shown=diff.shortened(made.shown, SHOWN),
            files=made.files,
            left_out=self._left_out(made, edits, changes),
            problems=problems,
        )

        def store(locked: Locked) -> None:
            snapshots.add_blobs(locked.sql, lease.owner, (file.content for file in changes.values() if file))
            snapshots.add(locked.sql, lease.owner, manifest)
            patches.add(locked.sql, lease.campaign_id, lease.turn_id, patch, made.text)
            snapshots.take(locked.sql, lease.owner, manifest.id)
            locked.emit("patch.made", turn=lease.turn_id, files=len(patch.files), **patch.lines)

        self.journal.commit(store)
        self.commands = replace(self.commands, project=project.load(worker, lease.owner, manifest.id))
        return super().conclude(given, steps)

    def _left_out(self, made: diff.Made, edits: Changes, kept: Changes) -> tuple[Omission, ...]:
        """Each version starts from the last one's files, so what an earlier one lost is lost to this one too."""
        with self.journal.runtime.database.read() as sql:
            versions = patches.of(sql, self.lease.campaign_id)
        earlier = (each for turn, patch in versions.items() if turn != self.lease.turn_id for each in patch.left_out)
        troubled = (problem.partition(": ")[0] for problem in made.problems)
        refused = (Omission(path=path, reason="no patch could hold its change") for path in troubled if path in edits)
        present = {*kept, *(f"{folder}/" for folder in paths.folders(kept))}
        lost = {each.path: each for each in earlier if each.path not in present}
        lost |= {each.path: each for each in (*made.left_out, *refused)}
        return tuple(lost[path] for path in sorted(lost))


def _manifest(base: Project, changes: Changes) -> Manifest:
    """A document that is also a changed file would be read in that file's place."""
    documents = tuple(document for document in base.manifest.documents if document.name not in changes)
    return base.manifest.but(entries=tuple(base.edited(changes).entries.values()), documents=documents)
