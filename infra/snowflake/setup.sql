-- What Rowcall needs in a Snowflake account. Safe to run again. docs/snowflake.md has the steps around it.

use role sysadmin;

create warehouse if not exists rowcall_wh
    warehouse_size = xsmall
    auto_suspend = 60
    auto_resume = true
    initially_suspended = true;

create database if not exists rowcall;
-- `rowcall check --trial` works here, and leaves it empty.
create database if not exists rowcall_trial;

use role securityadmin;

-- The role may make schemas in these two databases. It owns those, and needs no other grant on them.
create role if not exists rowcall;
grant usage on warehouse rowcall_wh to role rowcall;
grant usage, create schema on database rowcall to role rowcall;
grant usage, create schema on database rowcall_trial to role rowcall;

-- For people and dashboards. readers.sql gives it the published schemas.
create role if not exists rowcall_reader;
grant usage on warehouse rowcall_wh to role rowcall_reader;
grant usage on database rowcall to role rowcall_reader;

grant role rowcall to role sysadmin;
grant role rowcall_reader to role sysadmin;

-- A service user cannot have a password. It can sign in once it has a key:
--     alter user rowcall set rsa_public_key = '<the public key, without its first and last line>';
create user if not exists rowcall
    type = service
    default_role = rowcall
    default_warehouse = rowcall_wh
    default_secondary_roles = ();
grant role rowcall to user rowcall;

-- Models then give the same times whatever the account's settings are.
alter user rowcall set
    timezone = 'UTC'
    timestamp_type_mapping = 'TIMESTAMP_NTZ'
    quoted_identifiers_ignore_case = false
    abort_detached_query = true;
