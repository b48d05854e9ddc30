"""Saves credentials from this shell's environment as Prefect blocks. Safe to run again.

Name a block in rowcall.yml (`credentials: rowcall-aws`), and the workers need no such variables themselves. Each
variable of the target's `secrets` is saved as the Secret block that is named there.
"""

import os
import sys
from pathlib import Path

import yaml
from prefect.blocks.core import Block
from prefect.blocks.system import Secret
from pydantic import SecretStr


def aws() -> Block:
    from prefect_aws import AwsCredentials

    return AwsCredentials(
        aws_access_key_id=os.environ["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=os.environ["AWS_SECRET_ACCESS_KEY"],
        region_name=os.environ.get("AWS_DEFAULT_REGION"),
    )


def azure() -> Block:
    from prefect_azure import AzureBlobStorageCredentials

    return AzureBlobStorageCredentials(connection_string=os.environ["AZURE_STORAGE_CONNECTION_STRING"])


def snowflake() -> Block:
    from prefect_snowflake import SnowflakeCredentials

    return SnowflakeCredentials(
        account=os.environ["SNOWFLAKE_ACCOUNT"],
        user=os.environ.get("SNOWFLAKE_USER", "ROWCALL"),
        role=os.environ.get("SNOWFLAKE_ROLE"),
        private_key=Path(os.environ["SNOWFLAKE_PRIVATE_KEY_PATH"]).expanduser().read_bytes(),
        private_key_passphrase=os.environ.get("SNOWFLAKE_PRIVATE_KEY_PASSPHRASE") or None,
    )


def save_secrets() -> None:
    """Reads rowcall.yml as plain YAML, since Rowcall would ask for the blocks that are not there yet."""
    targets = yaml.safe_load((Path(__file__).parents[1] / "rowcall.yml").read_bytes())["targets"]
    target = os.environ.get("ROWCALL_TARGET") or next(iter(targets))
    if target not in targets:
        sys.exit(f"rowcall.yml has no target {target!r}.")
    for variable, name in (targets[target].get("secrets") or {}).items():
        if value := os.environ.get(variable):
            Secret(value=SecretStr(value)).save(name, overwrite=True)
            print(f"Saved {name}.")
        else:
            print(f"Left out {name}: {variable} is not set.")


def main() -> None:
    save_secrets()
    for make in (aws, azure, snowflake):
        name = f"rowcall-{make.__name__}"
        try:
            make().save(name, overwrite=True)
        except KeyError as variable:
            print(f"Left out {name}: {variable.args[0]} is not set.")
        except ImportError:
            print(f"Left out {name}: its package is not installed.")
        else:
            print(f"Saved {name}.")


if __name__ == "__main__":
    main()
