-- What `rowcall erase` remembers: the hash of each erased value, and of what else tells those rows. No value is kept.
create table if not exists rowcall.erasures (
    schema_name varchar,
    table_name varchar,
    column_names varchar,   -- separated by commas
    keyed_hash varchar,     -- SHA-256 of a secret in rowcall.state and of those columns as text
    value_length bigint,    -- of a value that is also looked for anywhere in a bad row
    erased_at timestamp,
    rule varchar,           -- value: such a row stays out. key: it does unless its file is newer. case: it is only counted
    newest_file timestamp   -- of a key: the time of the newest file that had it
)
