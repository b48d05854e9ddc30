models:
  - name: int_directors
    description: Each director's name once. The enrichment name_origin reads it.
    columns:
      - name: director
        data_tests: [unique, not_null]

  - name: int_german_films
    description: The films whose director's name was labelled German. The enrichment overview reads it.
    columns:
      - name: film_id
        data_tests: [unique, not_null]
