"""The baseline: dlt's fastest path from CSV files to DuckDB (filesystem source, Arrow, Parquet)."""

import sys

import dlt
from dlt.sources.filesystem import filesystem, read_csv_duckdb

files = filesystem(bucket_url=sys.argv[1], file_glob="*.csv")
ratings = (files | read_csv_duckdb(chunk_size=1_000_000, use_pyarrow=True)).with_name("ratings")
pipeline = dlt.pipeline("bench", pipelines_dir="pipelines", destination="duckdb", dataset_name="raw")
pipeline.run(ratings, write_disposition="append", loader_file_format="parquet")
with pipeline.sql_client() as client:
    assert client.execute_sql("select count(*) from ratings") == [(int(sys.argv[2]),)]
