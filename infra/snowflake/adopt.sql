-- What the role of an existing dbt project needs beyond what dbt did: Rowcall keeps its ledger, working copies and
-- versions in schemas of its own. Put in your own names, and run it for each database that a model is in.
-- Safe to run again.

use role securityadmin;
grant usage, create schema on database analytics to role transformer;

-- For `rowcall check --trial`, the target's database needs an empty one beside it:
--     use role sysadmin;
--     create database if not exists analytics_trial;
--     grant usage, create schema on database analytics_trial to role transformer;
