sources:
  - name: movielens
    description: The MovieLens files, as Rowcall loads them.
    schema: raw_movielens
    config:
      loaded_at_field: _fivetran_synced
    tables:
      - name: movies
      - name: links
      - name: ratings
        config:
          freshness:
            warn_after: {count: 7, period: day}
      - name: tags
      - name: genome_tags
      - name: genome_scores
