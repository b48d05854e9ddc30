-- Lets Databricks read Rowcall's lakehouse, and lets Rowcall build there. Run it in the SQL editor, with the rights to
-- create an external location and a catalog. It has never been run on Databricks.
--
-- First make a storage credential named rowcall_lake, in Catalog Explorer: for an IAM role that may read the bucket, or
-- for an access connector that may read the container. On Azure the account needs a hierarchical namespace.

-- The lakehouse's url. On Azure: 'abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/lake'
create external location if not exists rowcall_lake
    url 's3://BUCKET/lake'
    with (storage credential rowcall_lake)
    comment 'Written by Rowcall. Nothing else may write here.';

-- If the metastore has no storage of its own, add a managed location outside the lakehouse's url.
create catalog if not exists rowcall;

-- For a target of `type: databricks`. PRINCIPAL is its user, or its service principal's application id. It also needs
-- CAN USE on the SQL warehouse, to own the tables that dbt has built so far, and to read the project's other sources.
grant use catalog, create schema on catalog rowcall to `PRINCIPAL`;
grant create external table, read files on external location rowcall_lake to `PRINCIPAL`;
-- Only for sandboxes and `rowcall check --trial`:
-- grant create catalog on metastore to `PRINCIPAL`;

-- For a target of another type, run instead what `rowcall lakehouse --sql rowcall` prints.

-- Then give readers the published schemas. All others hold rows that no check has seen.
grant use catalog on catalog rowcall to `analysts`;
-- grant use schema, select on schema rowcall.PIPELINE to `analysts`;
