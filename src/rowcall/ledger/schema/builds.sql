-- One row for each build that had work, or found that changed tables gave it none.
create table if not exists rowcall.builds (
    started_at timestamp,
    finished_at timestamp,
    models_built bigint,
    tests_passed bigint,
    failures bigint
)
