-- One row for each Delta table, entered before its first file is written.
create table if not exists rowcall.lakehouse (
    location varchar,       -- <url>/<folder>
    url varchar,
    folder varchar,         -- <schema>/<table>
    relation varchar,       -- the table in the warehouse
    mark varchar,           -- a hash of the state of that table which was last written
    files varchar,          -- a hash of the Delta table's columns and files, as Rowcall left them
    order_by varchar,       -- the columns by which its rows are sorted into files, as a JSON list
    purged varchar,         -- the last request to delete old files that was carried out
    row_count bigint,
    written_at timestamp,
    problem varchar
)
