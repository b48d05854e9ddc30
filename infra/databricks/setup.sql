-- Lets Databricks read Rowcall's lakehouse. Run it in the SQL editor, with the rights to create an external location
-- and a catalog. It has never been run on Databricks.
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

-- Next, run what `rowcall lakehouse --sql rowcall` prints.

-- Then give readers the published schemas. Raw, history and snapshot tables hold rows that no check has seen.
grant use catalog on catalog rowcall to `analysts`;
-- grant use schema, select on schema rowcall.PIPELINE to `analysts`;
