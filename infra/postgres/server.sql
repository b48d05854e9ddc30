-- The settings of a server that you run yourself. Run it as a superuser, then restart the server.
alter system set wal_level = logical;

-- The most WAL that a slot may keep. Past it Postgres gives up the slot, and Rowcall reads every table again.
-- Choose what the disk can spare.
alter system set max_slot_wal_keep_size = '10GB';
