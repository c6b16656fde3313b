"""Errors that are meant for people. Each message names the cause and, where there is one, the fix."""


class MootError(Exception):
    """Something went wrong that is not a bug in Moot."""


class BadInput(MootError):
    """A request, file or setting is wrong. Nothing was spent or changed."""


class NotFound(BadInput):
    """The thing does not exist, or belongs to another owner."""


class Conflict(BadInput):
    """The request is well formed, but does not fit the state that it meets."""


class Stale(Conflict):
    """A decision was made on a view of the campaign that no longer holds."""


class Unavailable(MootError):
    """A part of the service cannot be reached or started."""
