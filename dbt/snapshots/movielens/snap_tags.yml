snapshots:
  - name: snap_tags
    description: Every version of every tag. A deleted tag's version is closed, and one that returns opens a new one.
    relation: ref('stg_movielens__tags')
    config:
      unique_key: tag_key
      strategy: check
      check_cols: [tagged_at]
      hard_deletes: invalidate
    data_tests:
      - unique_key:
          name: snap_tags_has_one_open_version
          arguments: {columns: [tag_key]}
          config: {where: dbt_valid_to is null}
    columns:
      - name: dbt_scd_id
        data_tests: [unique, not_null]
