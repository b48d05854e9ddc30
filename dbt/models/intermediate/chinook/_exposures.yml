exposures:
  - name: chinook_current_values
    description: >
      These views are for queries about today, so the audit does not count them as unused. The dimensions need every
      version, and read the history tables instead.
    type: analysis
    owner: {name: The project}
    depends_on:
      - ref('int_customers')
      - ref('int_playlist_tracks')
      - ref('int_tracks')
