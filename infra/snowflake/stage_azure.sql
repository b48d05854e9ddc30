-- An external stage on Azure Blob, for a source with `stage: stages.azure`. Fill in the <parts>. Safe to run again.
-- Nothing is replaced, since a new integration loses its stages. Use ALTER to change one.

use role accountadmin;
create storage integration if not exists rowcall_azure
    type = external_stage
    storage_provider = 'AZURE'
    enabled = true
    azure_tenant_id = '<tenant id>'
    storage_allowed_locations = ('azure://<storage account>.blob.core.windows.net/<container>/<prefix>/');
grant usage on integration rowcall_azure to role sysadmin;

use role sysadmin;
create schema if not exists rowcall.stages;
-- The source's container and prefix, with / at the end.
create stage if not exists rowcall.stages.azure
    url = 'azure://<storage account>.blob.core.windows.net/<container>/<prefix>/'
    storage_integration = rowcall_azure;
grant usage on schema rowcall.stages to role rowcall;
grant usage on stage rowcall.stages.azure to role rowcall;

-- Open AZURE_CONSENT_URL from this result, and give AZURE_MULTI_TENANT_APP_NAME the role Storage Blob Data Reader.
describe integration rowcall_azure;
