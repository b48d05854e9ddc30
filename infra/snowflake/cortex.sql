-- Lets Rowcall's enrichments call Cortex. Safe to run again.

use role accountadmin;
grant use ai functions on account to role rowcall;
grant database role snowflake.ai_functions_user to role rowcall;

-- Many models run only in some regions. This lets prompts leave your account's region, so it is yours to decide:
--     alter account set cortex_enabled_cross_region = 'ANY_REGION';
