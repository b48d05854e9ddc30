models:
  - name: int_tracks
    description: Each track as it is now, with its album, artist, genre and file format.
    columns:
      - name: track_id
        data_tests: [unique, not_null]

  - name: int_playlist_tracks
    description: The playlists as they are now, one row for each of their tracks.
    columns:
      - name: playlist_track_key
        data_tests: [unique, not_null]

  - name: int_customers
    description: Each customer as they are now, with the employee who looks after them.
    columns:
      - name: customer_id
        data_tests: [unique, not_null]

  - name: int_invoice_lines
    description: Each invoice line with its invoice.
    columns:
      - name: invoice_line_id
        data_tests: [unique, not_null]
      - name: line_total
        description: The price on the invoice, not today's, times the quantity.
