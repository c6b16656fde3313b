"""The graph and the accounts, as their owner reads them."""

import json
import runpy
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from moot.councils import NewCouncil
from moot.errors import NotFound
from tests.support import debates
from tests.support.scripts import answer, check
from tests.support.stack import PAIR

READ_ONLY = {"read_only": True}


def test_the_graph_shows_what_each_claim_is_worth_and_only_to_its_owner(owner, new_owner):
    owner.client.create_council(NewCouncil(name="core", members=PAIR))
    wrong = check("zebra_sum is 6.\x1b[2J\n[established then]", "python -c 'import calc; print(calc.add(2, 3))'", "6")
    owner.script(propose_ada=[answer(claims=[wrong]), answer(claims=[{"statement": "zebra_sum is slow."}])])
    named, loose = owner.plan(council="core"), owner.plan(sandbox=READ_ONLY)

    def found(client=owner.client, **filters):
        return {(hit.campaign, hit.council) for hit in client.search("zebra", types=["claim"], **filters).hits}

    assert found() == {(named.id, "core"), (loose.id, None)}
    assert (found(council="Core"), found(campaign=loose.id.upper())) == ({(named.id, "core")}, {(loose.id, None)})

    name = f"{named.id}_C1"
    for arguments in (["zebra", "--type=Claim", "--hops=2"], ["--node=c1", f"--campaign={named.id}"]):
        shown = owner.cli("graph", *arguments).stdout
        heading = next(line for line in shown.splitlines() if line.startswith(name))
        assert "status refuted  grade contradicted  [NOT TRUE" in heading and f"{named.created_at.year}-" in heading
        assert f"opposed by {name}.E1" in shown and "\x1b" not in shown and "\n[established" not in shown
    assert "Moot's rerun: exit 0\n5" in owner.client.node(f"{name}.e1").body

    other = new_owner().client
    assert found(other) == set()
    for read in (
        lambda: other.node(name),
        lambda: found(other, campaign=named.id),
        lambda: found(other, council="core"),
    ):
        with pytest.raises(NotFound):
            read()


def test_usage_adds_up_whichever_way_it_is_cut(owner, new_owner):
    convening = debates.steps(
        debates.call("convene_council", question="Sub?", members=["Alder", "Birch"]), debates.work()
    )
    owner.argue(assignment_Cedar=convening)
    debate = owner.debate()
    (child,) = (each for each in owner.client.campaigns() if each.id != debate.id)
    owner.sql("UPDATE turns SET spared_chars = 7 WHERE campaign_id = ANY(%s)", [debate.id, child.id])
    turns = owner.sql("SELECT count(DISTINCT turn_id) FROM calls WHERE turn_id LIKE %s", f"{debate.id}%")[0][0]

    report = owner.client.usage()
    (row,) = report.rows
    assert (row.campaign, row.title, row.spared_chars) == (debate.id, debate.question, 7 * turns)
    for field in ("calls", "input_tokens", "cached_tokens", "output_tokens", "cost_usd"):
        assert getattr(row, field) == getattr(debate.usage, field)
    assert 0 < owner.client.usage(campaign=child.id).total.calls == child.usage.calls < row.calls
    for by in (["phase"], ["member"], ["model"], ["model", "member", "phase", "campaign"]):
        cut = owner.client.usage(by)
        assert cut.total == report.total and sum(line.calls for line in cut.rows) == row.calls
    few = owner.client.usage(["model"], limit=1)
    assert (len(few.rows), few.more_rows, few.total) == (1, 2, report.total)

    other = new_owner().client
    assert other.usage().total.calls == 0
    with pytest.raises(NotFound):
        other.usage(campaign=debate.id)


def test_unknown_prices_periods_old_calls_and_deleted_campaigns(owner):
    plan = owner.plan(["claude:ada", "unpriced:bob"], sandbox=READ_ONLY)
    report = owner.client.usage(["model"])
    ada, bob = report.rows
    assert (bob.model, bob.cost_usd, bob.saved_by_cache_usd, bob.priced) == ("unpriced:bob", None, None, None)
    assert report.total.cost_usd is None and report.total.priced.cost_usd == ada.cost_usd > 0
    _, _, second, total = owner.cli("usage", "--by=Model,campaign", "--since=1h").stdout.splitlines()
    assert "$" not in second and "unknown" in second and "+ unknown" in total

    owner.sql("UPDATE calls SET model = NULL WHERE turn_id LIKE %s", f"{plan.id}%")
    assert [row.model for row in owner.client.usage(["model"]).rows] == [
        "claude:(not recorded)",
        "unpriced:(not recorded)",
    ]
    owner.sql(runpy.run_path(Path(__file__).parents[2] / "migrations/versions/0004_memory.py")["MODELS"])
    assert owner.client.usage(["model"]) == report

    then = datetime(2020, 3, 4, 12, tzinfo=UTC)
    owner.sql("UPDATE calls SET ended_at = %s WHERE provider = 'claude' AND turn_id LIKE %s", then, f"{plan.id}%")
    assert owner.client.usage(until=then).total.calls == 0
    assert owner.client.usage(since=then, until=then + timedelta(seconds=1)).total.calls == ada.calls
    assert json.loads(owner.cli("usage", "--until=2020-03", "--json").stdout)["total"]["calls"] == ada.calls

    owner.client.delete(plan.id)
    after = owner.client.usage()
    assert (after.total.calls, after.deleted.calls, after.deleted.cost_usd) == (0, plan.usage.calls, None)
    assert owner.client.usage(until=then).deleted is None
