sources:
  - name: films
    description: A table of films, as Rowcall loads it. Every column is text.
    schema: raw_films
    config:
      loaded_at_field: _fivetran_synced
    tables:
      - name: films

  - name: film_answers
    description: What the language model has answered. A row with no answer yet is absent.
    schema: enriched
    tables:
      - name: name_origin
      - name: overview
