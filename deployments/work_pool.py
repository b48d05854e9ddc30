"""Creates the work pool that prefect.yaml names. Safe to run again."""

from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.exceptions import ObjectAlreadyExists
from prefect.workers.process import ProcessWorker

NAME = "rowcall"


def main() -> None:
    pool = WorkPoolCreate(name=NAME, type="process", base_job_template=ProcessWorker.get_default_base_job_template())
    with get_client(sync_client=True) as client:
        try:
            client.create_work_pool(pool)
        except ObjectAlreadyExists:
            print(f"The work pool {NAME} is there already.")
        else:
            print(f"Made the work pool {NAME}.")


if __name__ == "__main__":
    main()
