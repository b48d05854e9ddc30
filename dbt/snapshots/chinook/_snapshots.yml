# A version for each state that a build saw, dated by its sync time. A deleted row's version is closed.
# The dimensions take from these only the time before their history tables begin.
snapshots:
  - name: snap_artist
    description: Every version of each artist.
    relation: ref('stg_chinook__artist')
    config:
      <<: &by_sync_time {strategy: timestamp, updated_at: synced_at, hard_deletes: invalidate, file_format: delta}
      unique_key: artist_id
    columns:
      - name: artist_id
        data_tests: [one_version_at_a_time]

  - name: snap_album
    description: Every version of each album.
    relation: ref('stg_chinook__album')
    config: {<<: *by_sync_time, unique_key: album_id}
    columns:
      - name: album_id
        data_tests: [one_version_at_a_time]

  - name: snap_track
    description: Every version of each track.
    relation: ref('stg_chinook__track')
    config: {<<: *by_sync_time, unique_key: track_id}
    columns:
      - name: track_id
        data_tests: [one_version_at_a_time]

  - name: snap_genre
    description: Every version of each genre.
    relation: ref('stg_chinook__genre')
    config: {<<: *by_sync_time, unique_key: genre_id}
    columns:
      - name: genre_id
        data_tests: [one_version_at_a_time]

  - name: snap_media_type
    description: Every version of each file format.
    relation: ref('stg_chinook__media_type')
    config: {<<: *by_sync_time, unique_key: media_type_id}
    columns:
      - name: media_type_id
        data_tests: [one_version_at_a_time]

  - name: snap_playlist
    description: Every version of each playlist.
    relation: ref('stg_chinook__playlist')
    config: {<<: *by_sync_time, unique_key: playlist_id}
    columns:
      - name: playlist_id
        data_tests: [one_version_at_a_time]

  - name: snap_playlist_track
    description: Every version of each track on a playlist.
    relation: ref('stg_chinook__playlist_track')
    config: {<<: *by_sync_time, unique_key: playlist_track_key}
    columns:
      - name: playlist_track_key
        data_tests: [one_version_at_a_time]

  - name: snap_customer
    description: Every version of each customer.
    relation: ref('stg_chinook__customer')
    config: {<<: *by_sync_time, unique_key: customer_id}
    columns:
      - name: customer_id
        data_tests: [one_version_at_a_time]

  - name: snap_employee
    description: Every version of each employee.
    relation: ref('stg_chinook__employee')
    config: {<<: *by_sync_time, unique_key: employee_id}
    columns:
      - name: employee_id
        data_tests: [one_version_at_a_time]

  - name: snap_invoice
    description: Every version of each invoice.
    relation: ref('stg_chinook__invoice')
    config: {<<: *by_sync_time, unique_key: invoice_id}
    columns:
      - name: invoice_id
        data_tests: [one_version_at_a_time]

  - name: snap_invoice_line
    description: Every version of each line of an invoice.
    relation: ref('stg_chinook__invoice_line')
    config: {<<: *by_sync_time, unique_key: invoice_line_id}
    columns:
      - name: invoice_line_id
        data_tests: [one_version_at_a_time]
