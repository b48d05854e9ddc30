-- The last version of each file that was taken, and beside it a later one that was refused, if any.
create table if not exists rowcall.files (
    source varchar,
    table_name varchar,     -- empty for a file that matches no table
    file varchar,
    version varchar,
    modified timestamp,
    size bigint,
    status varchar,         -- loaded, refused, superseded, removed or unmatched
    reason varchar,
    settings varchar,       -- a hash of the settings that it was read with; NULL if it must be read again
    rows_read bigint,
    rows_loaded bigint,
    rows_quarantined bigint,
    lines_skipped bigint,   -- empty lines, and titles above the header
    preamble varchar,       -- the text of those titles
    recorded_at timestamp,
    checksum varchar,       -- sha256:<half of that hash>, or else the store's MD5 or ETag; NULL if unknown
    first_modified timestamp,   -- its time when it first had these bytes; NULL until a load sees an entry of format 1
    first_seen timestamp,   -- when a load first saw these bytes
    gone_at timestamp,      -- when a listing first lacked it
    copy_of varchar,        -- the file that had these bytes before it
    rows_overruled bigint,  -- those of rows_loaded that lost to a later row as they were loaded
    left_out varchar        -- its sheets or lists that hold rows and were not read, one to a line
)
