exposures:
  - name: chinook_current_values
    description: The integration views are for querying by hand, so the audit does not count them as unused.
    type: analysis
    owner: {name: The project}
    depends_on:
      - ref('int_customers')
      - ref('int_playlist_tracks')
      - ref('int_tracks')
