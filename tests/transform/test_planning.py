"""Plans are made from a graph, a stored state and a build's results alone, so these tests need no dbt or database."""

import json
import random
from copy import deepcopy
from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Graph, Node
from rowcall.ledger.builds import NodeState
from rowcall.ledger.checksums import RecordedChecksum
from rowcall.ledger.findings import Finding
from rowcall.ledger.publications import Address, Publication, PublicationLedger, Version
from rowcall.ledger.tables import TableState
from rowcall.operations.rollback import Scope, plan_rollback
from rowcall.publishing.checksums import Checksums
from rowcall.publishing.plan import NewVersion, plan_pruning
from rowcall.publishing.state import State
from rowcall.transform.addresses import claim_addresses
from rowcall.transform.gate import Built, decide
from rowcall.transform.override import Override
from rowcall.transform.restore import plan_preparation, plan_republishing
from rowcall.transform.takeover import plan_takeover
from rowcall.warehouse.interface import CatalogEntry

THEN = datetime(2020, 1, 1)
NOW = THEN + timedelta(days=1)


def address(name):
    return Relation("main", name)


def copy(name):
    return Relation("rowcall_work_main", name)


def model(name, *parents, materialized="table", pipeline=None):
    return Node(
        *(name, name, "snapshot" if materialized == "snapshot" else "model", parents),
        home=address(name),
        relation=copy(name),
        addresses=(address(name),),
        promotion="view" if materialized == "view" else "copy",
        materialized=materialized,
        pipeline=pipeline or "main",
        is_published_alone=not pipeline,
    )


def check(name, subject):
    return Node(name, name, "test", (subject,))


class World:
    """A warehouse in which every model was built and published once. `rows` says what each table holds."""

    def __init__(self, *nodes):
        self.graph, self.ledger, self.rows, self.records = Graph(nodes), PublicationLedger(), {}, {}
        self.views = {at for n in nodes if n.materialized == "view" for at in (n.relation, n.home)}
        for node in (node for node in nodes if node.addresses):
            version = self.keep(node, "old")
            reads = ",".join(node.parents) if node.materialized == "view" else None
            facts = node.pipeline, node.id, str(node.relation), version.id, THEN
            self.ledger.addresses[node.home] = Address(
                str(node.home), *facts, reads=reads, is_alone=node.is_published_alone
            )
            for table in (node.relation, node.home):
                self.rows[table] = "old"
                self.records[table] = RecordedChecksum("own", str(table), str(table), None, "old")

    def keep(self, node, rows, origin="built"):
        id = len(self.ledger.versions) + 1
        self.rows[table := Relation("rowcall_kept", f"{node.name}_{id}")] = rows
        is_baseline = node.materialized in ("snapshot", "incremental") and rows == "old"
        facts = "", rows, 1, origin, None, str(node.relation) if is_baseline else None, THEN
        self.ledger.versions[id] = Version(id, str(node.relation), str(table), *facts)
        return self.ledger.versions[id]

    def written_by_rowcall(self, table):
        self.rows[table], self.records[table] = "new", replace(self.records[table], is_open=True)

    @property
    def state(self):
        catalog = {table: CatalogEntry(table in self.views, None) for table in self.rows}
        return State(self.ledger, Checksums(catalog, self.records, lambda table, _: (1, self.rows[table])))

    def build(self, *failed, **more):
        """Every node has run, and has new rows."""
        for table in self.graph.built:
            self.written_by_rowcall(table)
        states = {
            id: NodeState(id, id, status="failed" if id in failed else "passed", fingerprint="f", built_at=NOW)
            for id in self.graph.nodes
        }
        return decide(self.graph, self.state, Built(set(states), states, **more))


def names(relations):
    return sorted(relation.name for relation in relations)


def test_a_failed_test_holds_back_its_model_and_all_below_it_and_the_plan_says_so():
    verdict = World(model("a"), check("t", "a"), model("b", "a"), model("c")).build("t")
    assert str(verdict.plan).splitlines() == [
        "publish a new version of rowcall_work_main.c at main.c",
        "hold back main.a: test t failed",
        "hold back main.b: test t failed",
    ]
    assert {id for id, state in verdict.states.items() if state.is_sound} == {"c"}


def test_an_error_of_the_audit_holds_back_and_a_warning_does_not():
    error = Finding("a", "join_drops_rows", "a", "", "")
    findings = [error, replace(error, node_id="b", is_warning_only=True)]
    assert names(World(model("a"), model("b")).build(findings=findings).plan.publish) == ["b"]


def test_a_snapshot_on_a_failure_is_restored_and_one_that_only_shares_a_held_pipeline_keeps_its_rows():
    snapshots = (model(name, *above, materialized="snapshot", pipeline="p") for name, *above in (("s", "a"), ("own",)))
    verdict = World(model("a"), check("t", "a"), *snapshots).build("t")
    assert (verdict.plan.publish, names(verdict.plan.restore), names(verdict.plan.baselines)) == ({}, ["s"], ["own"])
    assert copy("s") not in verdict.plan.accept and not verdict.plan.changed_by_hand
    assert (verdict.states["s"].fingerprint, verdict.states["own"].fingerprint) == (None, "f")


def test_a_table_waits_for_a_view_of_it_that_is_held_back():
    verdict = World(model("a"), model("v", "a", materialized="view"), check("t", "v"), model("b")).build("t")
    assert names(verdict.plan.publish) == ["b"]


def test_a_paused_pipeline_is_not_published_and_drops_no_mart():
    world = World(model("a", pipeline="p"), model("gone", pipeline="p"))
    world.graph = Graph([world.graph.nodes["a"]])
    plan = world.build(paused=["p"], leaving=[address("gone")]).plan
    assert (plan.publish, plan.unpublish) == ({}, [])
    assert world.build(leaving=[address("gone")]).plan.unpublish == [address("gone")]


def test_an_override_passes_over_a_failure_for_its_own_pipeline_only():
    world = World(model("a"), check("t", "a"), model("b", "a", pipeline="p"), model("c", "a", pipeline="q"))
    verdict = world.build("t", override=Override("p", "why", frozenset({"t"}), frozenset()))
    assert (names(verdict.plan.publish), verdict.overruled) == (["b"], {"a": ["test t failed"]})


def test_post_hooks_wait_in_the_ledger_while_their_model_is_held_back():
    plan = World(model("a"), check("t", "a")).build("t", hooks={"a": ["grant"]}).plan
    assert json.loads(plan.entries[address("a")].hooks) == ["grant"]


@pytest.mark.parametrize("seed", range(5))
def test_in_any_graph_exactly_the_sound_pipelines_are_published_and_planning_changes_no_entry(seed):
    chance = random.Random(seed)
    for _ in range(100):
        parents = {f"m{n}": [f"m{p}" for p in range(n) if chance.random() < 0.25] for n in range(8)}
        pipelines = {name: chance.choice([None, None, "p", "q"]) for name in parents}
        kinds = {name: chance.choice(["table", "incremental"]) for name in parents}
        models = [model(n, *parents[n], materialized=kinds[n], pipeline=pipelines[n]) for n in parents]
        failed = [name for name in parents if chance.random() < 0.12]
        world = World(*models, *(check(f"test_{name}", name) for name in parents))
        before = deepcopy(world.ledger)
        plan = world.build(*(chance.choice([name, f"test_{name}"]) for name in failed)).plan

        bad = set(failed)
        for name, above in parents.items():
            bad |= {name} if bad.intersection(above) else set()
        held = {pipelines[name] for name in bad} - {None}
        assert names(plan.publish) == [name for name in parents if name not in bad and pipelines[name] not in held]
        assert names(plan.restore) == sorted(name for name in bad if kinds[name] == "incremental")
        assert world.ledger == before


def test_a_publication_that_was_cut_off_is_finished_without_a_warning():
    world = World(model("a"), model("b"))
    world.written_by_rowcall(address("a"))
    plan = plan_republishing(world.graph, world.state)
    assert (str(plan), plan.changed_by_hand) == ("publish version 1 of rowcall_work_main.a at main.a", [])


def test_a_change_by_hand_is_undone_and_only_rows_that_may_exist_nowhere_else_are_set_aside():
    world = World(model("a"), model("s", materialized="snapshot"), model("d"))
    world.rows |= {address("a"): "edited", address("s"): "edited"}
    del world.rows[address("d")]
    plan = plan_republishing(world.graph, world.state)
    assert names(plan.publish) == ["a", "d", "s"]
    assert {each.node.name: bool(each.set_aside) for each in plan.changed_by_hand} == {
        "a": False,
        "s": True,
        "d": False,
    }


def test_a_table_with_its_versions_rows_and_another_recorded_checksum_is_accepted():
    world = World(model("a"))
    world.records[address("a")] = replace(world.records[address("a")], checksum="of another release")
    plan = plan_republishing(world.graph, world.state)
    assert (plan.accept, plan.publish) == ([address("a")], {})


def test_before_dbt_starts_a_half_built_snapshot_is_restored_and_a_new_incremental_model_gets_a_baseline():
    world = World(model("s", materialized="snapshot"), model("i"))
    world.written_by_rowcall(copy("s"))
    plan = plan_preparation([world.graph.nodes["s"], model("i", materialized="incremental")], world.state)
    assert str(plan).splitlines() == [
        "make a new version of rowcall_work_main.i the baseline of rowcall_work_main.i",
        "restore rowcall_work_main.s",
    ]


def test_a_take_over_keeps_what_dbt_built_and_writes_to_none_of_it():
    world = World()
    world.rows[address("s")] = "history"
    graph = Graph([model("s", materialized="snapshot"), model("new")])
    plan = plan_takeover(graph, graph.nodes.values(), world.state, {}, (), is_adopted=True)
    version = plan.publish[address("s")].version
    assert isinstance(version, NewVersion) and (version.source, version.origin) == (address("s"), "taken over")
    assert (plan.baselines, plan.invalidate) == ({copy("s"): version}, [copy("s")])
    assert (names(plan.publish), names(plan.accept)) == (["s"], ["new", "s"])


def test_no_model_gets_the_address_of_a_raw_table():
    world = World(model("a"), model("b"))
    claims = claim_addresses(world.graph, world.state, {address("a"): TableState("shop", None, None)}, {"b": []})
    assert claims.refusals == {"a": "main.a belongs to the source shop. Rename the model"}
    assert names(world.build(refusals=claims.refusals).plan.publish) == ["b"]


def published_three_times():
    world = World(model("a", pipeline="p"), model("b", pipeline="p"))
    ids = [1, *(world.keep(world.graph.nodes["a"], rows).id for rows in ("second", "third"))]
    world.ledger.addresses[address("a")] = replace(world.ledger.addresses[address("a")], version_id=ids[-1])
    world.ledger.publications = [
        Publication(number, "p", THEN, json.dumps({"main.a": id, "main.b": 2}), "{}")
        for number, id in enumerate(ids, 1)
    ]
    return world


def test_a_rollback_publishes_only_the_tables_that_differ():
    rollback = plan_rollback(published_three_times().state, Scope("p", "p"), None)
    assert (rollback.to.id, str(rollback.plan)) == (2, "publish version 3 of rowcall_work_main.a at main.a")


def test_pruning_discards_old_publications_and_the_versions_that_only_they_name():
    plan = plan_pruning(published_three_times().ledger, 2, 0)
    assert (plan.discard_publications, plan.discard_versions) == ([1], [1])


def test_pruning_keeps_the_last_publication_of_each_of_the_last_days():
    ledger = published_three_times().ledger
    times = [THEN + timedelta(hours=hours) for hours in (0, 24, 25, 72, 73, 74)]
    ledger.publications = [replace(ledger.publications[-1], id=id, published_at=at) for id, at in enumerate(times, 1)]
    assert plan_pruning(ledger, 2, 2).discard_publications == [1, 2, 4]
