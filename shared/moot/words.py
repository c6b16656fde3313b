"""Words that the terminal and the workspace share."""

WAITS = {
    "slot": "waiting for a free slot at its provider",
    "reserved": "waiting for other calls to release their budget",
    "human": "waiting for more budget",
    "time": "waiting to try again",
    "task": "waiting for work that it handed out",
    "hold": "held by you",
    "approval": "waiting for your approval",
    "room": "waiting for another turn to end",
}
DEMANDS = {
    "proof": "demands proof of",
    "counterexample": "has a counterexample to",
    "clarification": "asks for clarification of",
}
VERDICTS = {"signed": "is signed", "revise": "goes back to the scribe", "unsigned": "is not signed"}
