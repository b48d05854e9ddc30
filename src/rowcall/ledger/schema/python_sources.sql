-- One row for each Python source: how far its function has got.
create table if not exists rowcall.python_sources (
    source varchar,
    version bigint,         -- counts its commits, so that a run notices another one
    saved_state varchar,    -- the function's state, as JSON; NULL has the next load read from the start
    known_tables varchar,   -- as JSON: each table's key, its columns and the number of its last row
    is_whole boolean,       -- whether the function has ever run to its end
    problem varchar         -- why the last load failed
)
