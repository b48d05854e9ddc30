"""Two sources get the same files in a seeded order, but for one. Once that is unloaded, nothing tells them apart.

UNLOAD_SEEDS sets the number of orders. Every tenth builds marts too, the first included.
"""

import os
import random
from itertools import count

import pytest

from rowcall.ledger.files import read_entries
from rowcall.operations.unload import unload
from rowcall.sources.files.unload.choice import name_of
from rowcall.sources.kinds import open_source
from tests.support.stores import Folder

pytestmark = pytest.mark.extended
SEEDS = range(int(os.environ.get("UNLOAD_SEEDS", 1)))
KEY = {"key": ["id"], "repeated_keys": "last"}
MODES = {
    "appended": {},
    "merged": KEY,
    "merged_by_path": KEY | {"order_by": "path"},
    "replaced": KEY | {"mode": "replace", "parts": False},
    "keyless": {"mode": "replace", "parts": False},
    "parts": KEY | {"mode": "replace", "parts": True},
    "partitions": {"mode": "partitions"},
}
COLUMNS = "id, v, _file, _line, _modified"
LIVE = "select id, v, _file, _line, _fivetran_synced from {} where not _fivetran_deleted"


class Twins:
    """`had` gets every file, and `never` all but those of the step `wrong`."""

    def __init__(self, project, folder, seed, modes=MODES):
        self.project, self.chance, self.modes, self.numbers = project, random.Random(seed), modes, count(1)
        self.stores = {name: Folder(folder / name) for name in ("had", "never")}
        self.unwanted, self.times = [], {}
        tables = {
            name: {"files": f"{name}/**", "columns": {"id": "integer", "v": "text"}, "max_deleted_rows": 1}
            | ({} if settings.get("mode") == "replace" else {"max_bad_rows": 1})
            | settings
            for name, settings in modes.items()
        }
        source = {"quiet_period": "0s", "tables": tables}
        project.configure(sources={name: {"url": store.url} | source for name, store in self.stores.items()})

    def step(self, step, *, is_wrong):
        for table in self.modes:
            self.deliver(table, step, is_wrong)
        self.load()

    def load(self, **options):
        for source in self.stores:
            assert not self.project.load(source, **options).failures

    def deliver(self, table, step, is_wrong):
        chance, mode = self.chance, self.modes[table].get("mode")
        present = sorted(path for path in self.times if path.startswith(f"{table}/"))
        paths, expired = [f"{table}/{chance.choice('abc')}.csv"], []
        if table == "parts":
            folder = f"{table}/{chance.choice([step, 0])}"
            paths = [f"{folder}/{part}.csv" for part in "ab"]
            expired = [path for path in present if path not in paths] if chance.random() < 0.5 else []
        elif table == "partitions":
            folder = f"{table}/{chance.choice('xxy')}"
            paths = [f"{folder}/{chance.choice([step, step, 'a'])}.csv"]
            expired = [path for path in present if path.startswith(folder) and chance.random() < 0.7]
        elif present and chance.random() < 0.3:
            expired = [chance.choice(present)]
        # Outside `replace`, which may never read it, a file can be older than others or have its path's last time.
        time = 1000 + 10 * step - (0 if mode == "replace" else chance.choice([0, 0, 15, 25]))
        for path in set(expired) - set(paths):
            del self.times[path]
            for store in self.stores.values():
                (store.root / path).unlink(missing_ok=True)
        for path in paths:
            is_tied = path in self.times and mode != "replace" and chance.random() < 0.3
            self.times[path] = self.times[path] if is_tied else time
            content = self.content(has_bad_rows=mode != "replace")
            for name, store in self.stores.items():
                if name == "had" or not is_wrong:
                    store.put(path, content, modified=self.times[path])
        self.unwanted += paths if is_wrong else []

    def content(self, *, has_bad_rows):
        """No two have one size, since a folder tells versions by their time and size."""
        chance = self.chance
        rows = [f"{id},{chance.choice('pq')}" for id in chance.choices(range(6), k=chance.randint(2, 5))]
        text = "\n".join(["id,v", *rows, *(["bad,row"] if has_bad_rows and chance.random() < 0.4 else []), "9,"])
        return text.ljust(60 + next(self.numbers), "z") + "\n"

    def name_unwanted(self):
        """By their versions, since later ones may overwrite them."""
        with self.project.warehouse.read() as db:
            entries = [entry for table in self.modes for entry in read_entries(db, "had", table)]
        self.unwanted = [name_of(entry) for entry in entries if entry.file in self.unwanted]

    def assert_alike(self, *queries):
        with self.project.warehouse.read() as db:
            for query in queries:
                had, never = (sorted(db.rows(query.replace("TWIN", name)), key=repr) for name in self.stores)
                assert had == never, query

    def assert_raw_tables_alike(self):
        self.assert_alike(
            *(f"select {COLUMNS} from raw_TWIN.{table} where not _fivetran_deleted" for table in self.modes),
            "select table_name, file, line, record from rowcall.quarantine where source = 'TWIN'",
            "select file, checksum, rows_read, rows_loaded, rows_quarantined from rowcall.files"
            " where source = 'TWIN' and status = 'loaded' and table_name not in ('replaced', 'keyless', 'parts')",
        )


def write_models(project, twins):
    tables = ", ".join(f"{{name: {table}}}" for table in MODES)
    sources = "".join(f"\n- {{name: {name}, schema: raw_{name}, tables: [{tables}]}}" for name in twins.stores)
    project.write("dbt/models/sources.yml", f"sources:{sources}")
    for name in twins.stores:
        rows = " union all ".join(
            f"select '{table}' as mode, * from ({LIVE.format(f'{{{{ source({name!r}, {table!r}) }}}}')})"
            for table in MODES
        )
        staged = f"{{{{ ref('stg_{name}') }}}}"
        project.write(f"dbt/models/staging/stg_{name}.sql", rows)
        project.write(
            f"dbt/models/marts/shop/{name}_totals.sql", f"select mode, v, sum(id) as n from {staged} group by all"
        )
        project.write(
            f"dbt/models/marts/shop/{name}_seen.sql",
            "{{ config(materialized='incremental') }}"
            f" select distinct mode, id, v from {staged}"
            " {% if is_incremental() %} except from {{ this }} {% endif %}",
        )
        project.write(
            f"dbt/snapshots/{name}_past.sql",
            f"{{% snapshot {name}_past %}} {{{{ config(unique_key=['mode', 'id'], strategy='check', check_cols='all',"
            f" hard_deletes='invalidate') }}}} select mode, id, max(v) as v from {staged} group by all"
            " {% endsnapshot %}",
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_unloading_a_file_gives_the_raw_rows_and_marts_of_never_having_had_it_in_every_mode(seed, project, tmp_path):
    twins, has_marts = Twins(project, tmp_path, seed), seed % 10 == 0
    steps = 3 if has_marts else 4
    wrong = twins.chance.randrange(1, steps)
    write_models(project, twins)
    for step in range(steps):
        twins.step(step, is_wrong=step == wrong)
        if step == wrong:
            twins.name_unwanted()
        if has_marts and step in (wrong - 1, wrong):  # A later state that came and went is history that it costs.
            assert not project.build().failures
    assert not has_marts or project.rows("from shop.had_seen except from shop.never_seen")
    assert not [loss for loss in unload(project.settings, "had", twins.unwanted).losses if "restored" in loss]
    twins.load()
    twins.assert_raw_tables_alike()
    assert not open_source(project.settings, "had").verify().failures
    if has_marts:
        assert not project.build().failures
        past = "select mode, id, v, dbt_valid_to is null from history.TWIN_past"
        twins.assert_alike("from shop.TWIN_totals", "from shop.TWIN_seen", past)
    else:
        twins.step(steps, is_wrong=False)
        twins.assert_raw_tables_alike()
