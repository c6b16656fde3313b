"""Owners of a test's own, on the shared stack."""

import secrets
import threading
from dataclasses import dataclass

import httpx2
import pytest

from moot.client import Client
from moot.protocol.record import ACTIVE
from moot.store import tokens
from moot.store.database import Database
from tests.support.scripts import agreeable
from tests.support.stack import Moot


@dataclass
class Owner(Moot):
    """The stack as this owner sees it."""

    name: str = ""
    token: str = ""
    http: httpx2.Client | None = None

    def cli(self, *arguments, **options):
        return super().cli(*arguments, env={"MOOT_URL": self.running.url, "MOOT_TOKEN": self.token}, **options)

    def rows(self, table):
        return self.sql(f"SELECT count(*) FROM {table} WHERE owner = %s", self.name)[0][0]


@pytest.fixture
def database(moot):
    database = Database(moot.running.database_url)
    yield database
    database.engine.dispose()


@pytest.fixture
def new_owner(moot, database):
    made = []

    def make(name=None, *, holder="holder", operator=False):
        name, url = name or f"team-{secrets.token_hex(4)}", moot.running.url
        with database.begin() as sql:
            token = tokens.create(sql, tokens.Caller(name, holder, operator))
        http = httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {token}"})
        made.append(Owner(moot.home, moot.running, Client(url, token), moot.models, moot.project, name, token, http))
        return made[-1]

    yield make
    for owner in made:
        for campaign in list(moot.client.all_campaigns(owner=owner.name, page_size=500)):
            if campaign.state in ACTIVE:
                moot.client.cancel_any(campaign.id)
        owner.client.close()
        owner.http.close()
    moot.sql("DELETE FROM policies")


@pytest.fixture
def owner(new_owner):
    return new_owner()


@pytest.fixture
def held(moot):
    """Proposals do not come until this is set."""
    release = threading.Event()
    moot.script(propose=lambda ask: release.wait(60) and agreeable(ask))
    yield release
    release.set()
