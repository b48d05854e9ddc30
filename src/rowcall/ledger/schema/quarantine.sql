-- Bad rows, of loaded and of refused files.
create table if not exists rowcall.quarantine (
    source varchar,
    table_name varchar,
    file varchar,
    line bigint,
    reason varchar,
    record varchar,
    file_status varchar,    -- loaded or refused: which row of rowcall.files it belongs to
    quarantined_at timestamp
)
