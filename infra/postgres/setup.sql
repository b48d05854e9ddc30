-- Makes the user that Rowcall syncs as. Run it as an administrator, in the database to sync:
--
--   psql "$ADMIN_URL" --set=owner=app --file=infra/postgres/setup.sql
--
-- owner   the role that owns the tables
-- schema  default: public. Run it again for each further schema.
-- user    default: rowcall. psql asks for a new user's password, unless `password` is set.
\set ON_ERROR_STOP on
\if :{?owner}
\else
    \prompt 'The role that owns the tables: ' owner
\endif
\if :{?schema}
\else
    \set schema public
\endif
\if :{?user}
\else
    \set user rowcall
\endif

select not exists (select from pg_roles where rolname = :'user') as is_new,
    exists (select from pg_roles where rolname = 'rds_replication') as is_rds
\gset

\if :is_new
    create role :"user" login;
    \if :{?password}
        alter role :"user" password :'password';
    \else
        \password :"user"
    \endif
\endif

\if :is_rds
    grant rds_replication to :"user";
\else
    alter role :"user" replication;
\endif

grant create on database :"DBNAME" to :"user";  -- for the publication
grant usage on schema :"schema" to :"user";
grant select on all tables in schema :"schema" to :"user";
alter default privileges for role :"owner" in schema :"schema" grant select on tables to :"user";

-- Only a table's owner may publish it. This also lets the user write, which Rowcall never does. To do without it,
-- leave it out: the first sync then prints an ALTER PUBLICATION for each table, for an administrator to run.
grant :"owner" to :"user";
