"""Times the workspace in Chromium, on a small debate and on a large one, in a stack of its own.

python -m tests.benchmarks.workspace [EVENTS]

Both debates really run, and are stopped before their last signature. The large one's first thousand events, which
are the densest in console lines, are then copied until it has EVENTS of them.
"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from moot import actions
from tests.browser.driving import Visitor
from tests.support import debates, stack
from tests.support.debates import call, steps, work

OPENINGS, MESSAGES = 7, 100
PAD = """
WITH old AS (SELECT id, last_event AS own FROM campaigns WHERE id = %s FOR UPDATE),
grown AS (UPDATE campaigns SET last_event = %s FROM old WHERE campaigns.id = old.id RETURNING last_event)
INSERT INTO events SELECT id, n, jsonb_set(body::jsonb, '{seq}', to_jsonb(n))::json
FROM old, grown, generate_series(own + 1, last_event) n, events WHERE campaign_id = id AND seq = n %% 1000 + 1
"""
# From the start of the navigation to the frame after the one that first shows the selector.
SHOWN = """selector => new Promise(resolve => {
    const look = () => document.querySelector(selector)
        ? requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))) : requestAnimationFrame(look);
    look();
})"""
# An event's time is taken before its commit, so this errs on the long side.
WATCH = """() => {
    window.delays = [];
    new MutationObserver(changes => changes.flatMap(change => [...change.addedNodes]).forEach(row =>
        requestAnimationFrame(() => setTimeout(() => delays.push(Date.now() - new Date(row.firstChild.dateTime))))
    )).observe(document.querySelector('#console ol'), {childList: true});
}"""


def argue(moot, debaters, claims):
    """Each debater has two assignments with so many claims, and two challenges."""

    def plan(ask):
        names = debates.debaters(ask)
        first = [(f"Read part {n}", name) for n, name in enumerate(names)]
        return debates.plan(*first, *((f"Test part {n}", name, first[n // 2][0]) for n, name in enumerate(names)))

    def found(ask):
        quote = {"source": "calc.py", "quote": "return a + b"}
        about = f"{debates.member(ask)} finds, in case {next(cases)}, that add() returns the exact sum of"
        said = [f"{about} {n} and any integer, and leaves both of its arguments as they were." for n in range(claims)]
        return work(claims=[{"statement": each, "evidence": [quote] * (n % 2)} for n, each in enumerate(said)])

    def challenge(ask):
        targets = [f"C{next(cases)}" for _ in range(2)]
        return work(challenges=[debates.challenge(each) for each in targets], resolutions=debates.resolutions(ask))

    def never(ask):
        debates.until(ask.hung_up, 3600)
        return work()

    cases = iter(range(1, 10**6))
    helper = call("spawn_agents", agents=[{"role": "reader", "instructions": "Read calc.py, and list its callers."}])
    moot.argue(
        plan=plan,
        assignment=steps(call("read", path="calc.py"), call("search", pattern="add"), found),
        assignment_Birch=steps(helper, found),
        challenge=challenge,
        position=lambda ask: debates.position(ask, objects=[f"C{n}" for n in range(len(debates.member(ask)), 99, 4)]),
        cosign_Alder=never,
    )
    members = [stack.TRIO[n % 3] for n in range(debaters)]
    settings = {"debate": {"rounds": 1, "converge_rounds": 0}, "budget": {"usd": 1000, "tokens": 10**9}}
    campaign = moot.convene(members, project=True, **settings)
    debates.reach(moot, campaign, "phase.opened", name="cosign")
    debates.until(lambda: sum(not turn.result for turn in moot.client.get(campaign.id).phases[-1].turns) == 1)
    return moot.client.get(campaign.id)


def measure(moot, visitor, campaign):
    page = visitor.page
    moot.client.act(campaign.id, actions.Say(text="This is the last line."))
    campaign = moot.client.get(campaign.id)
    last = moot.sql("SELECT max(seq) FROM events WHERE campaign_id = %s AND body->>'type' = 'message'", campaign.id)
    print(f"{len(campaign.members)} debaters, {len(campaign.claims)} claims, {campaign.last_event:,} events")
    views = {"argument": "footer", "result": "footer", "turns": "footer", "live": f'[data-seq="{last[0][0]}"]'}
    for view, selector in views.items():
        times = []
        for _ in range(OPENINGS):
            assert page.goto(f"{visitor.url}/campaigns/{campaign.id}/{view}", wait_until="commit").ok
            times.append(page.evaluate(SHOWN, selector))
        print(f"  {view:9} opens in {statistics.median(times):4.0f} ms, at worst {max(times):4.0f}")
    page.evaluate(WATCH)
    for number in range(MESSAGES):
        moot.client.act(campaign.id, actions.Say(text=f"Line {number}."))
        page.wait_for_timeout(100)
    page.wait_for_function(f"() => delays.length >= {MESSAGES}")
    delays = sorted(page.evaluate("delays"))
    spread = f"{statistics.median(delays):.0f} ms; 95% in {delays[len(delays) * 95 // 100]}, at worst {delays[-1]}"
    print(f"  an event is on screen in {spread}")


def main(events=50_000):
    with tempfile.TemporaryDirectory() as home, stack.started(Path(home)) as moot, sync_playwright() as playwright:
        moot.project = stack.write(Path(home, "project"), stack.FILES)
        visitor = Visitor(moot, playwright.chromium.launch(executable_path=shutil.which("chromium")).new_context())
        for debaters, claims in ((3, 2), (12, 12)):
            campaign = argue(moot, debaters, claims)
            if debaters > 3:
                moot.sql(PAD, campaign.id, events)
            measure(moot, visitor, campaign)
            moot.client.act(campaign.id, actions.Cancel())
        assert visitor.faults == []


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
