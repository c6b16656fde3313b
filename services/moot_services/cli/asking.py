"""Asks the human at a terminal for a decision. An empty line always leaves it for later."""

from moot import actions, files
from moot.actions import Action
from moot.protocol.record import BlockingQuestion, Waiting
from moot.spec import Budget
from moot_services.cli.output import ask, say


def decision(waiting: Waiting, budget: Budget) -> Action | None:
    if waiting.questions:
        say("Answer with an alternative's number or in your own words. Enter skips, and `reject` ends the campaign.")
        return _answers(waiting.questions)
    choice = choose(waiting.actions)
    match choice:
        case "accept":
            return actions.Accept()
        case "reject":
            return actions.Reject()
        case "approve":
            return files.validated(actions.Approve, {"text": ask("Your reason, for the record: ") or None}, choice)
        case "correct":
            check, command = ask("Which command, such as T1? "), ask("What should it be? Type `drop` to drop it: ")
            fields = {"check": check, "command": None if command.lower() == "drop" else command}
            return files.validated(actions.Correct, fields, choice)
        case "retry":
            return actions.Retry()
        case "revise":
            return files.validated(actions.Revise, {"text": ask("What should change? ") or None}, choice)
        case "override":
            return files.validated(actions.Override, {"text": ask("Your reason, for the record: ") or None}, choice)
        case "extend" if waiting.reason == "rounds":
            return files.validated(actions.Extend, {"rounds": ask("How many more rounds? [1] ") or 1}, choice)
        case "extend":
            more = {unit: ask(f"Add how many {unit}? The cap is {cap:,g}. [0] ").lstrip("$") for unit, cap in budget}
            return files.validated(actions.Extend, {unit: n for unit, n in more.items() if n not in ("", "0")}, choice)
    return None


def choose(offered: tuple[str, ...]) -> str | None:
    while typed := ask(f"Type {' or '.join(offered)} (Enter decides later): ").lower():
        fitting = [action for action in offered if action.startswith(typed)]
        if len(fitting) == 1:
            return fitting[0]
        say(f"Type one of: {', '.join(offered)}.")
    return None


def _answers(questions: tuple[BlockingQuestion, ...]) -> Action | None:
    lines = []
    for question in questions:
        say(f"{question.id}: {question.question}", style="bold")
        typed = ask("Your answer: ")
        if typed.lower() == "reject":
            return actions.Reject()
        if typed.isdecimal() and 0 < int(typed) <= len(question.alternatives):
            typed = question.alternatives[int(typed) - 1].option
        lines += [f"{question.id}: {typed}"] if typed else []
    return files.validated(actions.Answer, {"text": "\n".join(lines)}, "answer") if lines else None
