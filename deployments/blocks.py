"""Saves credentials from this shell's environment as Prefect blocks. Safe to run again.

Name a block in rowcall.yml (`credentials: rowcall-aws`), and the workers need no such variables themselves.
"""

import os
from pathlib import Path

from prefect.blocks.core import Block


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


def main() -> None:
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
