import pytest

from rowcall.postgres.sync import sync_source
from tests.support.postgres import postgres, postgres_cluster, sync  # noqa: F401


class App:
    """A database, and a project whose source `app` it is."""

    def __init__(self, database, project):
        self.database, self.project, self.run = database, project, database.run
        self.configure()

    def configure(self, **settings):
        self.project.configure(sources={"app": {"url": self.database.url, **settings}})

    def sync(self, **options):
        return sync(self.project, **options)

    def problems(self):
        return "\n".join(sync_source(self.project.settings, "app").failures)

    def live(self, table="t", columns="* exclude (_fivetran_synced, _fivetran_deleted)"):
        return self.project.rows(f"select {columns} from raw_app.{table} where not _fivetran_deleted order by all")

    def deleted(self, table="t", columns="* exclude (_fivetran_synced, _fivetran_deleted)"):
        return self.project.rows(f"select {columns} from raw_app.{table} where _fivetran_deleted order by all")

    def synced(self, table="t"):
        return dict(self.project.rows(f"select id, _fivetran_synced from raw_app.{table}"))

    def follow(self, statements):
        """Runs them and syncs, and the log alone must be enough."""
        self.run(statements)
        report = self.sync()
        assert not report.notes
        return report


@pytest.fixture
def new_app(project):
    return lambda database: App(database, project)


@pytest.fixture
def app(postgres, new_app):  # noqa: F811
    return new_app(postgres)


@pytest.fixture
def simple(app):
    """Synced, with three rows in `t`."""
    app.run("create table t (id int primary key, v text); insert into t values (1, 'a'), (2, 'b'), (3, 'c')")
    app.sync()
    return app
