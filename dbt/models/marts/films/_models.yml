models:
  - name: dim_films
    description: One row for each film.
    columns:
      - name: film_id
        data_tests: [unique, not_null]

  - name: german_directed_films
    description: The films whose director's name a language model labelled German. It needs a model to be set up.
    columns:
      - name: film_id
        data_tests: [unique, not_null]
      - name: name_origin
        description: A language model's guess about the name. It says nothing of the person's ancestry or nationality.
        data_tests:
          - accepted_values:
              arguments: {values: [German]}
      - name: overview_es
        description: A machine translation of the overview into Spanish. NULL where the model has failed.
