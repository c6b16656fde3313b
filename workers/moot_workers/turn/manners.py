"""Which manner a turn has."""

from moot_workers.tools.commands import Commands
from moot_workers.turn.chatting import Chatting
from moot_workers.turn.debating import Debating
from moot_workers.turn.implementing import Implementing
from moot_workers.turn.journal import Journal
from moot_workers.turn.manner import Manner
from moot_workers.turn.planning import Planning


def of(journal: Journal, commands: Commands) -> Manner:
    if journal.lease.summons.chat:
        return Chatting(journal, commands)
    if journal.lease.summons.terms:
        return Debating(journal, commands)
    return (Implementing if journal.lease.summons.base else Planning)(journal, commands)
