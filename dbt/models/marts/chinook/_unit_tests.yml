unit_tests:
  - name: a_track_has_a_version_for_each_change_to_it_or_its_artist
    description: The price changes twice, the artist is renamed in between, and then the track is deleted.
    model: dim_track
    overrides: &from_scratch {macros: {is_incremental: false}}
    given:
      - input: ref('stg_chinook__track_history')
        format: csv
        rows: |
          track_id,album_id,unit_price,valid_from,valid_to,is_inferred
          1,1,1,2025-01-01,2025-02-01,true
          1,1,2,2025-02-01,2025-04-01,false
          1,1,3,2025-04-01,2025-05-01,false
      - input: ref('stg_chinook__album_history')
        rows: [{album_id: 1, artist_id: 1, valid_from: "2025-01-01", is_inferred: true}]
      - input: ref('stg_chinook__artist_history')
        format: csv
        rows: |
          artist_id,artist_name,valid_from,valid_to,is_inferred
          1,Old,2025-01-01,2025-03-01,true
          1,New,2025-03-01,,false
      - {input: ref('stg_chinook__genre_history'), rows: []}
      - {input: ref('stg_chinook__media_type_history'), rows: []}
      - {input: ref('snap_track'), rows: []}
      - {input: ref('snap_album'), rows: []}
      - {input: ref('snap_artist'), rows: []}
      - {input: ref('snap_genre'), rows: []}
      - {input: ref('snap_media_type'), rows: []}
    expect:
      format: csv
      rows: |
        unit_price,artist_name,start_timestamp,end_timestamp,is_current
        1,Old,1900-01-01,2025-02-01,false
        2,Old,2025-02-01,2025-03-01,false
        2,New,2025-03-01,2025-04-01,false
        3,New,2025-04-01,2025-05-01,false

  - name: the_snapshot_gives_the_versions_before_the_history_begins
    description: >
      The history begins in March. Customer 1 was then as the snapshot had them, customer 2 had moved since the last
      build, and customer 3 was gone. What the snapshot sees later counts for nothing.
    model: dim_customer
    overrides: *from_scratch
    given:
      - input: ref('snap_customer')
        format: csv
        rows: |
          customer_id,city,dbt_valid_from,dbt_valid_to
          1,Oslo,2025-01-01,2025-02-01
          1,Bern,2025-02-01,2025-04-02
          1,Rome,2025-04-02,
          2,Oslo,2025-01-01,2025-03-02
          2,Lima,2025-03-02,
          3,Oslo,2025-01-01,2025-02-01
      - input: ref('stg_chinook__customer_history')
        format: csv
        rows: |
          customer_id,city,valid_from,valid_to,is_inferred
          1,Bern,2025-03-01,2025-04-01,true
          1,Rome,2025-04-01,,false
          2,Kyiv,2025-03-01,2025-03-02,true
          2,Lima,2025-03-02,,false
    expect:
      format: csv
      rows: |
        customer_id,city,start_timestamp,end_timestamp
        1,Oslo,1900-01-01,2025-02-01
        1,Bern,2025-02-01,2025-04-01
        1,Rome,2025-04-01,
        2,Oslo,1900-01-01,2025-03-01
        2,Kyiv,2025-03-01,2025-03-02
        2,Lima,2025-03-02,
        3,Oslo,1900-01-01,2025-02-01

  - name: a_line_finds_the_version_of_its_own_moment
    description: A version holds from its very start, and the last one also after its track was deleted.
    model: fct_invoice_lines
    given:
      - input: ref('int_invoice_lines')
        format: csv
        rows: |
          invoice_line_id,track_id,invoiced_at
          1,1,2025-01-31 23:59:59
          2,1,2025-02-01 00:00:00
          3,1,2025-06-01 00:00:00
      - input: ref('dim_track')
        format: csv
        rows: |
          track_key,track_id,start_timestamp,end_timestamp
          first,1,1900-01-01,2025-02-01
          second,1,2025-02-01,2025-03-01
          last,1,2025-03-01,2025-04-01
      - {input: ref('dim_customer'), rows: []}
      - {input: ref('dim_employee'), rows: []}
    expect:
      format: csv
      rows: |
        invoice_line_id,track_key
        1,first
        2,second
        3,last
