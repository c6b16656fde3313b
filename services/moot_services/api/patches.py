"""What has to be said of a patch that the service hands out itself, with no sight of the user's files."""

from moot.document import Campaign
from moot.snapshot import secrets, unmask


def caveat(campaign: Campaign) -> str | None:
    """If `moot export --patch` may give other bytes, since it fits the patch to those files."""
    patch, made = campaign.patch, campaign.implementation and campaign.implementation.patch
    if not (patch and made):
        return None
    how = f"Run `moot export {campaign.id} --patch | git apply` in the project's folder, which fits it to your files."
    masked = {each.path for each in campaign.snapshot.masked} if campaign.snapshot else set()
    starred = "**" in patch and any((file.source or file.path) in masked for file in made.files)  # a short mask
    if starred or secrets.MASK.decode() in patch:
        return f"This patch has masks where your files have secrets, so git may refuse it as it stands. {how}"
    if f"\n{unmask.AS_TEXT.decode()}" in patch:
        return f"This patch changes text that is not UTF-8, so git may refuse it as it stands. {how}"
    return None
