"""What only this machine knows, under `MOOT_HOME`: where projects are, who may read them, and the saved plans."""

import json
import os
from contextlib import suppress
from pathlib import Path

from moot.document import Campaign
from moot.errors import BadInput, MootError
from moot.settings import Settings
from moot.shapes import Shape
from moot.snapshot.manifest import digest
from moot.snapshot.seal import Sealed, seal


class Source(Shape):
    """How a snapshot was made, so that it can be made again and compared."""

    root: Path | None = None
    docs: tuple[Path, ...] = ()
    exclude: tuple[str, ...] = ()
    held_back: tuple[str, ...] = ()  # excluded too, whether or not they match anything now
    allow_secrets: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, root: Path | None, docs: list[Path] | None, exclude: list[str] | None, allow_secrets: list[str] | None
    ) -> "Source":
        """From the command line's options."""
        return cls(
            root=root.expanduser().resolve() if root else None,
            docs=tuple(path.expanduser().absolute() for path in docs or ()),
            exclude=tuple(exclude or ()),
            allow_secrets=tuple(allow_secrets or ()),
        )

    @property
    def places(self) -> list[Path]:
        """All that would be sent. With none, there is no snapshot."""
        return [*([self.root] if self.root else []), *sorted(self.docs)]

    def seal(self, base: str | None = None) -> Sealed:
        home = Settings().home.resolve()
        exclude = [*self.exclude, *self.held_back, str(home)]
        cache = home / "cache" / "cleared" if home.is_dir() else None
        return seal(self.root, self.docs, base=base, allow_secrets=self.allow_secrets, exclude=exclude, cache=cache)


def _write(path: Path, text: str) -> Path:
    try:
        Settings().home.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        draft.write_bytes(text.encode())
        return draft.replace(path)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}; set MOOT_HOME to a folder of your own") from error


def _consent(source: Source, url: str | None) -> Path:
    """Agreeing to send a project is not agreeing to send documents with it."""
    return Settings().home / "projects" / digest(os.fsencode("\n".join([*map(str, source.places), url or ""])))[:32]


def agreed_members(source: Source) -> list[str]:
    path = _consent(source, Settings().url)
    return path.read_text(encoding="utf-8").splitlines() if path.exists() else []


def agree(source: Source, members: list[str]) -> None:
    _write(_consent(source, Settings().url), "\n".join(members))


def _source(campaign_id: str) -> Path:
    return Settings().home / "sources" / f"{Path(campaign_id).name}.json"


def remember(campaign_id: str, source: Source) -> None:
    """Only the project is compared later. Pydantic's own JSON cannot hold a path that is not UTF-8."""
    _write(_source(campaign_id), json.dumps(source.model_dump(exclude={"docs"}), default=str))


def source_of(campaign_id: str) -> Source | None:
    """Of a campaign that was launched from this machine."""
    try:
        return Source.model_validate(json.loads(_source(campaign_id).read_bytes()))
    except (OSError, ValueError):
        return None


def stale(campaign: Campaign) -> str | None:
    """A warning, if the project has changed since, other than by the campaign's own patch."""
    source = source_of(campaign.id)
    if not (source and source.root and campaign.snapshot):
        return None
    patch = campaign.implementation.patch if campaign.implementation else None
    try:
        moved = source.seal().manifest.tree not in (campaign.snapshot.tree, patch and patch.tree)
    except MootError as error:
        return f"Warning: cannot tell whether the project has moved since the snapshot: {error}"
    return f"Warning: {source.root} has moved since the snapshot that the council saw." if moved else None


def _plan(campaign_id: str) -> Path:
    return Settings().home / "plans" / Path(campaign_id).name


def saved_plan(campaign_id: str) -> Path | None:
    return _plan(campaign_id) if campaign_id.isalnum() and _plan(campaign_id).exists() else None


def forget(campaign_id: str) -> None:
    """Removes a deleted campaign's source note and saved plan."""
    plan = _plan(campaign_id)
    _source(campaign_id).unlink(missing_ok=True)
    for name in ("plan.md", "brief.md"):
        (plan / name).unlink(missing_ok=True)
    with suppress(OSError):  # whatever else is in the folder is the user's
        plan.rmdir()


def save_plan(campaign: Campaign) -> list[Path]:
    assert campaign.deliverable and campaign.brief
    folder = _plan(campaign.id)
    return [_write(folder / "plan.md", campaign.deliverable), _write(folder / "brief.md", campaign.brief)]
