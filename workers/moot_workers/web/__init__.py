"""The web as members reach it. Both calls block, are safe in any thread, and fail with words fit for a model."""

from moot_workers.web.fetching import fetch
from moot_workers.web.pages import Page
from moot_workers.web.searching import Hit, search

__all__ = ["Hit", "Page", "fetch", "search"]
