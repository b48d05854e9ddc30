sources:
  - name: support
    description: A help desk's exports, as Rowcall loads them. Every column is text.
    schema: raw_support
    config:
      loaded_at_field: _fivetran_synced
    tables:
      - name: tickets
      - name: customers
      - name: agents
      - name: products
      - name: sla_policies
