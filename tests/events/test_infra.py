"""The files that set up the clouds and the containers, as far as they can be run here."""

import subprocess
import sys
from pathlib import Path

import boto3
import yaml

from rowcall.scaffold.template import template_root
from rowcall.sources.files.stores.notifications import Hint, read_notification

TEMPLATE = template_root() / "infra" / "aws" / "template.yaml"


def test_the_aws_template_passes_cfn_lint():
    done = subprocess.run([Path(sys.executable).with_name("cfn-lint"), TEMPLATE], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_aws_template_deploys_and_its_queue_hears_of_a_put(aws):
    session = boto3.Session()
    cloud, s3, sqs = map(session.client, ("cloudformation", "s3", "sqs"))
    parameters = [{"ParameterKey": "BucketName", "ParameterValue": "templated"}]
    cloud.create_stack(
        StackName="rowcall", TemplateBody=TEMPLATE.read_text(), Parameters=parameters, Capabilities=["CAPABILITY_IAM"]
    )
    [stack] = cloud.describe_stacks(StackName="rowcall")["Stacks"]
    outputs = {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}
    assert (stack["StackStatus"], outputs["Url"]) == ("CREATE_COMPLETE", "s3://templated")

    # moto makes the bucket without its notifications, so the template's own are applied here.
    declared = yaml.load(TEMPLATE.read_text(), yaml.BaseLoader)["Resources"]["Bucket"]["Properties"]
    queue = sqs.get_queue_url(QueueName=outputs["QueueUrl"].rpartition("/")[2])["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    wanted = [
        {"QueueArn": arn, "Events": [c["Event"]]} for c in declared["NotificationConfiguration"]["QueueConfigurations"]
    ]
    s3.put_bucket_notification_configuration(
        Bucket="templated", NotificationConfiguration={"QueueConfigurations": wanted}
    )
    s3.put_object(Bucket="templated", Key="a b+c.csv", Body=b"")
    messages = sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10)["Messages"]
    assert [hint for message in messages for hint in read_notification(message["Body"])] == [
        Hint("templated", "a b+c.csv")
    ]


def test_compose_publishes_its_ports_on_loopback_only():
    services = yaml.safe_load((template_root() / "deployments" / "compose.yaml").read_text())["services"]
    assert services.keys() >= {"server", "worker", "listener"}
    assert {port.split(":")[0] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_compose_mounts_the_key_where_its_containers_look_for_it():
    services = yaml.safe_load((template_root() / "deployments" / "compose.yaml").read_text())["services"]
    for service in (services["deploy"], services["worker"], services["listener"]):
        [key] = [volume for volume in service["volumes"] if "SNOWFLAKE_PRIVATE_KEY_PATH" in str(volume)]
        assert key["source"].startswith("${SNOWFLAKE_PRIVATE_KEY_PATH:-") and key["read_only"]
        assert service["environment"]["SNOWFLAKE_PRIVATE_KEY_PATH"].endswith(f":+{key['target']}}}")
