sources:
  - name: chinook
    description: The music store's Postgres database, as Rowcall syncs it.
    schema: raw_chinook
    config:
      loaded_at_field: _fivetran_synced
    tables:
      - name: artist
      - name: album
      - name: track
      - name: genre
      - name: media_type
      - name: playlist
      - name: playlist_track
      - name: customer
      - name: employee
      - name: invoice
      - name: invoice_line
