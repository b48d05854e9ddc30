-- An external stage on S3, for a source with `stage: stages.s3`. Fill in the <parts>. Safe to run again.
-- Nothing is replaced, since a new integration gets a new external id and loses its stages. Use ALTER to change one.

use role accountadmin;
create storage integration if not exists rowcall_s3
    type = external_stage
    storage_provider = 'S3'
    enabled = true
    storage_aws_role_arn = 'arn:aws:iam::<AWS account id>:role/<role that may read the bucket>'
    storage_allowed_locations = ('s3://<bucket>/<prefix>/');
grant usage on integration rowcall_s3 to role sysadmin;

use role sysadmin;
create schema if not exists rowcall.stages;
-- The source's url, with / at the end.
create stage if not exists rowcall.stages.s3
    url = 's3://<bucket>/<prefix>/'
    storage_integration = rowcall_s3;
grant usage on schema rowcall.stages to role rowcall;
grant usage on stage rowcall.stages.s3 to role rowcall;

-- Put STORAGE_AWS_IAM_USER_ARN and STORAGE_AWS_EXTERNAL_ID from this result into the AWS role's trust policy.
-- That role needs s3:GetObject, s3:GetObjectVersion, s3:ListBucket and s3:GetBucketLocation.
describe integration rowcall_s3;
