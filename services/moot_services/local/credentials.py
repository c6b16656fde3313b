"""The local stack's own token."""

from dataclasses import replace

from moot.settings import Settings
from moot.store import setup, tokens
from moot.store.database import Sql
from moot_services.local.layout import Home


def renew(sql: Sql, settings: Settings) -> bool:
    """Replaces it if this database has revoked it, and says so."""
    home = Home(settings.home)
    identity = home.identity()
    if identity is None or not tokens.is_revoked(sql, identity.token):
        return False
    home.remember(replace(identity, token=tokens.create(sql, setup.LOCAL_CALLER)))
    return True
