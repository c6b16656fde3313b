"""The input bill with the cost levers on and off. It is simulated: the stand-in bills by the providers' cache rules.

./run python -m tests.benchmarks.bill

It exits with 1 if Moot's accounts differ from the stand-in's, if the levers change what a council concludes, or if a
bill lies outside its dry-run range.
"""

import argparse
import itertools
import math
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2

import tests.conftest  # noqa: F401 (clears keys and proxies from the environment)
from moot.client import Client
from moot.models import Tokens
from moot.seating import CostRange
from moot.settings import Settings
from moot.snapshot.seal import seal
from moot.spec import Spec
from moot_services.local import stack
from moot_services.standin import Model, Say, StandIn
from moot_workers.providers import prices
from tests.benchmarks.bill_clock import Clock
from tests.benchmarks.bill_members import DEBATE, OTHERS, PLAN, ROOT, Members
from tests.support import debates, programs, scripts
from tests.support.stack import KEY, Moot, run_moot, write

OFFERED = (
    *("claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5"),
    *("gpt-6.3-astra", "gpt-6.2-sol", "gpt-6-luna"),
    *("gemini-4-neon", "gemini-4-hydrogen", "gemini-3.8-flash"),
)
MODELS = [Model(name, context_window=1_000_000) for name in OFFERED]
QUESTION = (
    "Can a member's objection or blocking question be missing from a plan that is reported as ready? Can such a plan "
    "depend on a claim that was contradicted? Show each route that exists, and give the smallest change that closes it."
)
LEVERS = {"plan": ("caching", "digests"), "debate": ("caching", "digests", "light moves", "skipping")}
TARGET_BILL, TARGET_READS = 1 / 3, 0.8


@dataclass
class Call:
    move: str
    tools: bool
    profile: object
    own: object  # the profile of the seat's own model
    tokens: Tokens
    ask: object
    began: float

    def input_cost(self, *, cached=True):
        price = prices.cost if cached else prices.uncached
        return price(self.profile, self.tokens.model_copy(update={"output": 0}), None)

    @property
    def cost(self):
        return prices.cost(self.profile, self.tokens, None)


@dataclass
class Run:
    calls: list[Call]
    estimate: CostRange
    outcome: tuple
    minutes: float
    problems: list[str]

    def input_cost(self, *, cached=True):
        return sum(call.input_cost(cached=cached) for call in self.calls)

    @property
    def cost(self):
        return sum(call.cost for call in self.calls)

    @property
    def reads(self):
        """The share of cache reads in the input of turns that have tools."""
        working = [call.tokens for call in self.calls if call.tools]
        return sum(tokens.cache_read for tokens in working) / sum(tokens.input for tokens in working)

    @property
    def repeats(self):
        """The most that `reads` could be: all but what each turn sends for the first time, less its shared opening."""
        longest, openings, total = defaultdict(int), set(), 0
        for call in (call for call in self.calls if call.tools):
            ask, total = call.ask, total + call.tokens.input
            opening = (ask.model, ask.system)
            turn = (*opening, ask.prompt)
            if not ask.replies and opening in openings:
                longest[turn, "shared"] = -self._shared(opening)
            longest[turn] = max(longest[turn], call.tokens.input)
            openings.add(opening)
        return 1 - sum(longest.values()) / total

    def _shared(self, opening):
        """In tokens: a first call, less the text that is its own."""
        first = next(c for c in self.calls if c.tools and (c.ask.model, c.ask.system) == opening)
        return first.tokens.input - len("".join(first.ask.texts[1:])) // 4


@contextmanager
def started(home):
    programs.share(home)
    settings, clock = Settings(home=home), Clock()
    with StandIn(scripts.agreeable, MODELS, KEY, caching=True, clock=clock) as models:
        environment = dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"), KEY)
        environment |= dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), models.url)
        try:
            up = run_moot(home, "up", env=environment | {"OPENAI_BASE_URL": f"{models.url}/v1"})
            assert up.returncode == 0, up.stderr
            running = stack.running(settings)
            with Client(running.url, running.token) as client:
                yield Moot(home, running, client, models)
        finally:
            stack.down(settings)


def material(moot, folder):
    """By whether a workload is over documents: its snapshot, and the texts that its members read."""
    project = seal(ROOT)
    sized = [entry for entry in project.manifest.entries if 10_000 <= entry.size <= 16_000]
    texts = {e.path: project.read(e.digest).decode() for e in sized if e.path.endswith((".py", ".md"))}
    papers = seal(None, [write(folder, {f"{path}.txt": text for path, text in texts.items()})])
    documents = {each.name: papers.read(each.digest).decode() for each in papers.manifest.documents}
    return {False: (moot.client.upload(project), texts), True: (moot.client.upload(papers), documents)}


def campaign(moot, sources, workload, levers):
    snapshot, texts = sources[workload.documents]
    fields = {"kind": workload.kind, "question": QUESTION, "snapshot": snapshot, "members": workload.members}
    fields["graph"] = {
        "enabled": "digests" in levers,
        "prompt_cache": "caching" in levers,
        "reuse_checks": bool(levers),
    }
    fields["graph"]["council_recall"] = False
    if workload.kind == "debate":
        fields["debate"] = {"light_moves": "light moves" in levers, "skip_unchanged": "skipping" in levers}
    spec = Spec.model_validate({**fields, **workload.settings, "budget": {"usd": 1000, "tokens": 10**9}})
    models, clock = moot.models, Clock()
    models.script, models.cache.clock = clock.pace(Members(workload, texts)), clock
    models.asks.clear()
    models.cache.clear()
    seating, submitted = moot.client.seat(spec), moot.client.submit(spec)
    clock.run(moot.running.database_url, submitted.id)
    done = moot.client.wait(submitted.id)
    assert not models.rejections, models.rejections
    assert done.state == "signed" or (done.waiting and done.waiting.reason == "ready"), done.reason

    calls = []
    for ask in models.asks:
        if workload.kind == "debate":
            move, seat = debates.move(ask), next(s for s in seating.seats if s.name == debates.member(ask))
        else:
            move, seat = scripts.phase(ask), next(s for s in seating.seats if s.model == ask.model)
        profile = seat.profile if ask.model == seat.model else seat.light
        tokens = Tokens(**ask.billed._asdict())
        calls.append(Call(move, bool(ask.tools), profile, seat.profile, tokens, ask, clock.began[id(ask)]))
    outcome = (done.state, sorted((claim.statement, claim.grade, claim.status) for claim in done.claims))
    run = Run(calls, seating.cost, outcome, clock.now / 60, list(audit(moot, done, calls)))
    if not seating.cost.low <= run.cost <= seating.cost.high:
        run.problems.append(f"the bill of ${run.cost:.2f} is outside the dry run's range")
    moot.sql("DELETE FROM reruns")  # each run stands alone: it neither recalls another nor reuses its checks
    return run


def audit(moot, done, calls):
    """Where Moot's accounts differ from the stand-in's."""
    billed = {
        "calls": len(calls),
        "input_tokens": sum(call.tokens.input for call in calls),
        "cached_tokens": sum(call.tokens.cache_read for call in calls),
        "output_tokens": sum(call.tokens.output for call in calls),
        "cost_usd": sum(call.cost for call in calls),
    }
    more = {
        "written_tokens": sum(call.tokens.cache_write for call in calls),
        "saved_by_cache_usd": sum(prices.uncached(call.profile, call.tokens, None) - call.cost for call in calls),
        "saved_by_light_usd": sum(prices.cost(call.own, call.tokens, None) - call.cost for call in calls),
    }
    events = moot.events(done, "debate.cost")
    summed = {name: sum(event[name] for event in events) for name in billed | more}
    for where, kept, due in (("usage", done.usage.model_dump(), billed), ("debate.cost", summed, billed | more)):
        for name, value in due.items():
            if not math.isclose(kept[name], value, abs_tol=1e-6):
                yield f"{where} has {name} = {kept[name]}, and the stand-in billed {value}"
    for turn in (turn for phase in done.phases for turn in phase.turns):
        if fault := turn.result.failure or [each.reason for each in turn.result.set_aside]:
            yield f"a turn of {turn.member} did not go as scripted: {fault}"
    for call in calls:
        if failed := [result for result in call.ask.results[-1:] if result.startswith(("Error", "Not "))]:
            yield f"a tool call failed: {failed[0][:200]}"


def with_automatic_caching(run):
    """The input bill if nothing told OpenAI not to cache: its requests are sent again, at their times, without that."""
    clock, total = Clock(), 0
    with StandIn(lambda _: Say("{}"), MODELS, caching=True, clock=clock) as models, httpx2.Client() as http:
        for call in run.calls:
            if call.ask.api != "responses":
                total += call.input_cost()
                continue
            clock.now = call.began
            body = {name: value for name, value in call.ask.body.items() if name != "prompt_cache_options"}
            http.post(f"{models.url}/v1/responses", json=body).raise_for_status()
            total += prices.cost(call.profile, Tokens(**models.asks[-1].billed._replace(output=0)._asdict()), None)
    return total


def subsets(levers):
    return [frozenset(some) for size in range(len(levers) + 1) for some in itertools.combinations(levers, size)]


def shares(levers, bill):
    """Shapley values: what a lever saves when it is added, averaged over every order of adding them."""
    saved, orders = Counter(), list(itertools.permutations(levers))
    for order in orders:
        for place, lever in enumerate(order):
            saved[lever] += (bill[frozenset(order[:place])] - bill[frozenset(order[: place + 1])]) / len(orders)
    return saved


def table(head, rows):
    print("", f"| {' | '.join(head)} |", "|---" * len(head) + "|", sep="\n")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def bills(results):
    rows = []
    for title, (off, on) in results.items():
        naive, automatic, paid = off.input_cost(cached=False), with_automatic_caching(off), on.input_cost()
        dollars = [f"${each:.2f}" for each in (naive, automatic, paid)]
        ratios = [f"{paid / naive:.2f}", f"{paid / automatic:.2f}", f"{on.reads:.0%}", f"{on.repeats:.0%}"]
        rows.append([title, f"{len(off.calls)} / {len(on.calls)}", *dollars, *ratios])
    head = ["Input bill", "Calls, off / on", "Off", "Off, automatic caching", "On", "On ÷ off", "On ÷ automatic"]
    table([*head, "Cache reads in tool turns", "With a perfect cache"], rows)
    table(
        ["Whole bill", "Off", "Its dry run", "On", "Its dry run"],
        [
            [title, *(c for r in runs for c in (f"${r.cost:.2f}", f"${r.estimate.low:.2f} to ${r.estimate.high:.2f}"))]
            for title, runs in results.items()
        ],
    )


def lever_rows(title, levers, runs):
    """A run without caching sends the same tokens as one with it, so it is that run at uncached prices."""
    bill = {some: runs[some | {"caching"}].input_cost(cached="caching" in some) for some in subsets(levers)}
    none, every, saved = bill[frozenset()], bill[frozenset(levers)], shares(levers, bill)
    for lever in levers:
        alone, last = none - bill[frozenset([lever])], bill[frozenset(levers) - {lever}] - every
        yield [title, lever, f"{saved[lever] / (none - every):.0%}", f"{alone:.3f}", f"{last:.3f}"]


def moves(title, off, on):
    rows = []
    for move in dict.fromkeys(call.move for call in off.calls):
        row = [move]
        for run in (off, on):
            calls = [call for call in run.calls if call.move == move]
            tokens, read = sum(c.tokens.input for c in calls), sum(c.tokens.cache_read for c in calls)
            row += [len(calls), f"{tokens:,}", f"${sum(c.input_cost(cached=run is on) for c in calls):.3f}"]
        rows.append([*row, f"{read / tokens:.0%}"])
    table([title, "Calls, off", "Tokens in", "Bill", "Calls, on", "Tokens in", "Bill", "Cache reads"], rows)


def main():
    workloads = {each.title: each for each in (DEBATE, PLAN, *OTHERS)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", action="append", choices=workloads, help="just this workload; may be repeated")
    parser.add_argument("--no-shares", action="store_true", help="skip the runs with only some levers on")
    parser.add_argument("--moves", action="store_true", help="show where each workload's tokens go")
    options = parser.parse_args()
    results, parts, problems = {}, [], []
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder, started(Path(home)) as moot:
        sources = material(moot, Path(folder) / "papers")
        for title in options.only or workloads:
            workload, levers = workloads[title], LEVERS[workloads[title].kind]
            apart = workload in (DEBATE, PLAN) and not options.no_shares
            mixes = [some for some in subsets(levers) if len(some) in (0, len(levers)) or (apart and "caching" in some)]
            runs = {some: campaign(moot, sources, workload, some) for some in mixes}
            off, on = results[title] = runs[frozenset()], runs[frozenset(levers)]
            for some, run in runs.items():
                found = run.problems + ["it concluded something else"] * (run.outcome != off.outcome)
                problems += [f"{title}, with {', '.join(sorted(some)) or 'no lever'}: {each}" for each in found]
            parts += lever_rows(title, levers, runs) if apart else []
            if options.moves:
                moves(title, off, on)
    bills(results)
    if parts:
        table(["Workload", "Lever", "Share of the saving", "Saves alone, $", "Saves when added last, $"], parts)
    if DEBATE.title in results:
        off, on = results[DEBATE.title]
        ratio, word = on.input_cost() / off.input_cost(cached=False), {True: "met", False: "missed"}
        print(f"\nThe debate's input bill is at most a third: {word[ratio <= TARGET_BILL]} ({ratio:.3f}).")
        print(f"{TARGET_READS:.0%} of its tool turns' input is cache reads: {word[on.reads >= TARGET_READS]}.")
    print("The bill is simulated.", *problems or ["Moot's accounts equal the stand-in's in every run."], sep="\n")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
