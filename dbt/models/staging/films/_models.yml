models:
  - name: stg_films__films
    description: One row for each film, typed. A cell that holds the wrong kind of value is NULL, and the audit says so.
    columns:
      - name: film_id
        data_tests: [unique, not_null]
