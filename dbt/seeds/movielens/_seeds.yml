seeds:
  - name: movie_release_dates
    description: The day of release in the United States, for the first ten movies.
    config:
      column_types: {movie_id: bigint, release_date: date}
    columns:
      - name: movie_id
        data_tests: [unique, not_null]
