"""Looks for a value wherever a project could have kept it."""


def holding(project, *texts):
    """The tables of the warehouse, and the project's files, that have any of the texts. Its own code is left out."""
    with project.warehouse.read() as db:
        tables = {str(table): repr(db.rows(f"select * from {db.name(table)}")) for table in db.relations()}
    files = (path for path in (project.root / ".rowcall").rglob("*") if path.is_file())
    contents = tables | {path.name: path.read_bytes().decode("latin-1") for path in files}
    return sorted(place for place, content in contents.items() if any(text in content for text in texts))
