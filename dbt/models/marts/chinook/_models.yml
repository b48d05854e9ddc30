models:
  - name: dim_track
    description: Every version of each track. A change to its album, artist, genre or file format makes one too.
    columns:
      - name: track_key
        data_tests: [unique, not_null]
      - name: track_id
        data_tests: &versions_do_not_overlap
          - one_version_at_a_time:
              arguments: {starts: start_timestamp, ends: end_timestamp}
      - &start_timestamp
        name: start_timestamp
        description: When the change was committed, in UTC. A first version starts in 1900.
      - &end_timestamp
        name: end_timestamp
        description: When the next version starts, or the row was deleted. NULL for the current version.

  - name: dim_customer
    description: Every version of each customer.
    columns:
      - name: customer_key
        data_tests: [unique, not_null]
      - name: customer_id
        data_tests: *versions_do_not_overlap
      - *start_timestamp
      - *end_timestamp

  - name: dim_employee
    description: Every version of each employee.
    columns:
      - name: employee_key
        data_tests: [unique, not_null]
      - name: employee_id
        data_tests: *versions_do_not_overlap
      - *start_timestamp
      - *end_timestamp

  - name: dim_date
    description: Each day from the year of the first invoice to that of the last, within 1900 to 2099.
    columns:
      - name: date_key
        data_tests: [unique, not_null]
      - name: day_of_week
        description: From 1 for Monday to 7 for Sunday.

  - name: fct_invoice_lines
    description: Each invoice line, with the versions that were valid when it was invoiced.
    data_tests:
      - no_nulls_in_columns:
          name: invoice_lines_find_their_dimensions
          arguments: {columns: [date_key, track_key, customer_key, line_total]}
    columns:
      - name: invoice_line_id
        data_tests: [unique, not_null]
      - name: date_key
        data_tests:
          - relationships:
              name: invoice_lines_are_of_known_days
              arguments: {to: ref('dim_date'), field: date_key}
      - name: track_key
        data_tests:
          - relationships:
              name: invoice_lines_are_of_known_tracks
              arguments: {to: ref('dim_track'), field: track_key}
      - name: customer_key
        data_tests:
          - relationships:
              name: invoice_lines_are_of_known_customers
              arguments: {to: ref('dim_customer'), field: customer_key}
      - name: employee_key
        description: The customer's support representative at that time, if they had one.
        data_tests:
          - relationships:
              name: invoice_lines_are_of_known_employees
              arguments: {to: ref('dim_employee'), field: employee_key}
      - name: line_total
        description: The price on the invoice times the quantity.
