models:
  - name: stg_chinook__artist
    description: One row for each artist.
    columns:
      - name: artist_id
        data_tests: [unique, not_null]

  - name: stg_chinook__album
    description: One row for each album.
    columns:
      - name: album_id
        data_tests: [unique, not_null]

  - name: stg_chinook__track
    description: One row for each track.
    columns:
      - name: track_id
        data_tests: [unique, not_null]

  - name: stg_chinook__genre
    description: One row for each genre.
    columns:
      - name: genre_id
        data_tests: [unique, not_null]

  - name: stg_chinook__media_type
    description: One row for each file format.
    columns:
      - name: media_type_id
        data_tests: [unique, not_null]

  - name: stg_chinook__playlist
    description: One row for each playlist.
    columns:
      - name: playlist_id
        data_tests: [unique, not_null]

  - name: stg_chinook__playlist_track
    description: One row for each track on a playlist.
    columns:
      - name: playlist_track_key
        data_tests: [unique, not_null]

  - name: stg_chinook__customer
    description: One row for each customer.
    columns:
      - name: customer_id
        data_tests: [unique, not_null]

  - name: stg_chinook__employee
    description: One row for each employee.
    columns:
      - name: employee_id
        data_tests: [unique, not_null]

  - name: stg_chinook__invoice
    description: One row for each invoice.
    columns:
      - name: invoice_id
        data_tests: [unique, not_null]

  - name: stg_chinook__invoice_line
    description: One row for each line of an invoice.
    columns:
      - name: invoice_line_id
        data_tests: [unique, not_null]

  - name: stg_chinook__artist_history
    description: Every version of each artist, from the log.

  - name: stg_chinook__album_history
    description: Every version of each album, from the log.

  - name: stg_chinook__track_history
    description: Every version of each track, from the log.

  - name: stg_chinook__genre_history
    description: Every version of each genre, from the log.

  - name: stg_chinook__media_type_history
    description: Every version of each file format, from the log.

  - name: stg_chinook__customer_history
    description: Every version of each customer, from the log.

  - name: stg_chinook__employee_history
    description: Every version of each employee, from the log.
