"""A chat at the command line. The chair's words go to stdout, and everything else to stderr."""

import sys
from contextlib import suppress

import typer

from moot.chat import ENDINGS, Chat, Chats, Exchange, Message
from moot.client import Client
from moot.errors import BadInput, Conflict
from moot.files import read_stream, validated
from moot.text import count, printable
from moot_services.cli import exits, notebook, output
from moot_services.cli.output import say

More = dict[str, float | None]  # to add to the budget


def message(question: str | None, more: More) -> Message:
    if question is None and sys.stdin.isatty():
        raise BadInput('give the question, as in: moot chat ID "Why not a queue?"')
    if question in (None, "-"):
        question = read_stream(sys.stdin.buffer, "stdin")
    return validated(Message, {"text": question, **more}, "the message")


def transcripts(client: Client, campaign_id: str, *, json: bool) -> None:
    chats = tuple(client.chats(campaign_id))
    if json:
        output.result(output.as_json(Chats(chats=chats)))
    elif not any(chat.exchanges for chat in chats):
        say("Nobody has asked this campaign's chair anything.")
    else:
        output.result("\n\n".join(_transcript(chat) for chat in reversed(chats) if chat.exchanges))


def _transcript(chat: Chat) -> str:
    """What was said is indented, so that a reply cannot pass for a message."""

    def said(who: str, text: str) -> str:
        return f"{who}:\n    " + text.replace("\n", "\n    ")

    parts = [f"Chat {chat.number}, {chat.opened_at.astimezone():%Y-%m-%d %H:%M}"]
    for each in chat.exchanges:
        parts.append(said(each.by, each.message.text))
        if each.failure:
            parts.append(said("The reply failed", each.failure.message))
        else:
            parts.append(said(chat.chair if each.settled_at else f"{chat.chair}, still replying", each.reply))
    return "\n\n".join(parts)


class Sitting:
    def __init__(self, client: Client, campaign_id: str, *, resume: bool) -> None:
        self.client, self.campaign = client, client.get(campaign_id)
        self.warning: str | None = None
        chat = next(client.chats(self.campaign.id, page_size=1), None) if resume else client.open_chat(campaign_id)
        if chat is None:
            raise BadInput(f"campaign {self.campaign.id} has no chat to continue; leave out --continue")
        self.chat = chat

    def ask(self, message: Message, *, json: bool) -> int:
        """Whatever is not a terminal gets the reply only once it is whole, since nothing can be taken back there."""
        live = sys.stdout.isatty() and not json
        exchange = self._follow(self._send(message), live=live)
        if json:
            output.result(output.as_json(self.chat))
        elif not (live or exchange.failure):
            output.result(exchange.reply)
        self._comment(exchange)
        if exchange.failure:
            return exits.WAITING if exchange.failure.cause == "budget" else exits.FAILED
        return exits.DONE

    def talk(self, more: More) -> int:
        if self.chat.exchanges:
            say(_transcript(self.chat) + "\n", style="dim")
        if not self.chat.ending:
            left = count(self.chat.messages_left, "message")
            say(f"Asking {self.chat.chair}, the chair. It settles nothing. You have {left}; Ctrl-D ends the chat.")
        self._warn()
        if self.chat.state == "replying":
            self._show(self.chat.exchanges[-1])
        while not self.chat.ending:
            if (text := _typed()) is None:
                self.client.close_chat(self.campaign.id, self.chat.number)
                return exits.DONE
            try:
                asked = self._send(validated(Message, {"text": text, **more}, "the message"))
            except Conflict:
                raise
            except BadInput as refusal:
                say(f"error: {refusal}", style="red")
                continue
            more = {}
            if (failure := self._show(asked).failure) and failure.cause == "budget":
                return exits.WAITING
        say(f"This chat has ended, since {ENDINGS[self.chat.ending]}. `moot chat {self.campaign.id}` opens another.")
        return exits.DONE

    def _send(self, message: Message) -> Exchange:
        asked = self.client.ask(self.campaign.id, self.chat.number, message)
        self._warn()
        return asked

    def _warn(self) -> None:
        before, self.warning = self.warning, notebook.stale(self.campaign)
        if self.warning and self.warning != before:
            say(f"{self.warning} The chair answers from that snapshot.", style="yellow")

    def _show(self, asked: Exchange) -> Exchange:
        exchange = self._follow(asked, live=True)
        self._comment(exchange)
        return exchange

    def _follow(self, asked: Exchange, *, live: bool) -> Exchange:
        mid_line = False

        def end_line() -> None:
            nonlocal mid_line
            if mid_line:
                typer.echo()
            mid_line = False

        try:
            for piece in self.client.reply(self.campaign.id, self.chat.number, asked.number):
                if piece.type == "text" and live:  # the break before a new paragraph may be there already
                    typer.echo(printable(piece.text if mid_line else piece.text.lstrip("\n")).encode(), nl=False)
                    mid_line = True
                elif piece.type == "restart" and live:
                    end_line()
                    say("[that attempt was given up; the reply starts again]", style="yellow")
                elif piece.type == "activity" and piece.text:
                    end_line()
                    say(f"[{piece.text}]", style="dim")
        except KeyboardInterrupt:
            end_line()
            say(f"The reply goes on. To read it: moot chat {self.campaign.id} --transcript")
            raise typer.Exit(exits.INTERRUPTED) from None
        end_line()
        self.chat = self.client.chat(self.campaign.id, self.chat.number)
        return self.chat.exchanges[asked.number - 1]

    def _comment(self, exchange: Exchange) -> None:
        for note in exchange.notes:
            say(f"[{note}]", style="dim")
        if exchange.failure:
            say(f"The chair could not reply: {exchange.failure.message}", style="red")
        if exchange.usage.calls:
            say(f"[cost {exchange.usage.cost}; {count(self.chat.messages_left, 'message')} left]", style="dim")


def _typed() -> str | None:
    """None at the end of input. An empty line asks again."""
    if sys.stdout.isatty():  # line editing needs it, and prints the prompt there
        import readline  # noqa: F401
    with suppress(EOFError):
        while True:
            if not sys.stdout.isatty():
                print("> ", end="", file=sys.stderr, flush=True)
            if text := input("> " * sys.stdout.isatty()).strip():
                return text
    say()
    return None
