sources:
  - name: chinook
    description: The music store's Postgres database, as Rowcall syncs it.
    schema: raw_chinook
    config:
      loaded_at_field: _fivetran_synced
    tables:    # `rowcall sandbox --empty` makes empty tables of these columns.
      - name: artist
        columns: &artist
          - {name: artist_id, data_type: integer}
          - {name: name, data_type: text}
      - name: album
        columns: &album
          - {name: album_id, data_type: integer}
          - {name: title, data_type: text}
          - {name: artist_id, data_type: integer}
      - name: track
        columns: &track
          - {name: track_id, data_type: integer}
          - {name: name, data_type: text}
          - {name: album_id, data_type: integer}
          - {name: media_type_id, data_type: integer}
          - {name: genre_id, data_type: integer}
          - {name: composer, data_type: text}
          - {name: milliseconds, data_type: integer}
          - {name: bytes, data_type: integer}
          - {name: unit_price, data_type: "decimal(10,2)"}
      - name: genre
        columns: &genre
          - {name: genre_id, data_type: integer}
          - {name: name, data_type: text}
      - name: media_type
        columns: &media_type
          - {name: media_type_id, data_type: integer}
          - {name: name, data_type: text}
      - name: playlist
        columns:
          - {name: playlist_id, data_type: integer}
          - {name: name, data_type: text}
      - name: playlist_track
        columns:
          - {name: playlist_id, data_type: integer}
          - {name: track_id, data_type: integer}
      - name: customer
        columns: &customer
          - {name: customer_id, data_type: integer}
          - {name: first_name, data_type: text}
          - {name: last_name, data_type: text}
          - {name: company, data_type: text}
          - {name: address, data_type: text}
          - {name: city, data_type: text}
          - {name: state, data_type: text}
          - {name: country, data_type: text}
          - {name: postal_code, data_type: text}
          - {name: phone, data_type: text}
          - {name: fax, data_type: text}
          - {name: email, data_type: text}
          - {name: support_rep_id, data_type: integer}
      - name: employee
        columns: &employee
          - {name: employee_id, data_type: integer}
          - {name: last_name, data_type: text}
          - {name: first_name, data_type: text}
          - {name: title, data_type: text}
          - {name: reports_to, data_type: integer}
          - {name: birth_date, data_type: timestamp}
          - {name: hire_date, data_type: timestamp}
          - {name: address, data_type: text}
          - {name: city, data_type: text}
          - {name: state, data_type: text}
          - {name: country, data_type: text}
          - {name: postal_code, data_type: text}
          - {name: phone, data_type: text}
          - {name: fax, data_type: text}
          - {name: email, data_type: text}
      - name: invoice
        columns:
          - {name: invoice_id, data_type: integer}
          - {name: customer_id, data_type: integer}
          - {name: invoice_date, data_type: timestamp}
          - {name: billing_address, data_type: text}
          - {name: billing_city, data_type: text}
          - {name: billing_state, data_type: text}
          - {name: billing_country, data_type: text}
          - {name: billing_postal_code, data_type: text}
          - {name: total, data_type: "decimal(10,2)"}
      - name: invoice_line
        columns:
          - {name: invoice_line_id, data_type: integer}
          - {name: invoice_id, data_type: integer}
          - {name: track_id, data_type: integer}
          - {name: unit_price, data_type: "decimal(10,2)"}
          - {name: quantity, data_type: integer}
      - {name: artist__history, columns: *artist}
      - {name: album__history, columns: *album}
      - {name: track__history, columns: *track}
      - {name: genre__history, columns: *genre}
      - {name: media_type__history, columns: *media_type}
      - {name: customer__history, columns: *customer}
      - {name: employee__history, columns: *employee}
