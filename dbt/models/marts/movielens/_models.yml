models:
  - name: dim_movies
    description: One row for each movie.
    columns:
      - name: movie_id
        data_tests: [unique, not_null]
      - name: title
        data_tests: [not_null]
      - name: release_year
        description: The year at the end of the title, where it has one.
      - name: genres
        description: A list, which is empty for a movie with no genre.
      - name: imdb_id
        description: Text, with its leading zeros.

  - name: dim_users
    description: Everyone who has rated or tagged a movie.
    columns:
      - name: user_id
        data_tests: [unique, not_null]

  - name: dim_genome_tags
    description: One row for each tag of the tag genome.
    columns:
      - name: tag_id
        data_tests: [unique, not_null]

  - name: fct_genome_scores
    description: How well a genome tag describes a movie, to four decimals, where that is above 0.
    data_tests:
      - unique_key:
          arguments: {columns: [movie_id, tag_id]}
    columns:
      - name: movie_id
        data_tests:
          - relationships:
              name: genome_scores_are_of_known_movies
              arguments: {to: ref('dim_movies'), field: movie_id}
      - name: tag_id
        data_tests:
          - relationships:
              name: genome_scores_are_of_known_tags
              arguments: {to: ref('dim_genome_tags'), field: tag_id}

  - name: fct_ratings
    description: Each user's latest rating of each movie.
    data_tests:
      - unique_key:
          arguments: {columns: [user_id, movie_id]}
      - no_nulls_in_columns:
          arguments: {columns: [rating, rated_at]}
    columns:
      - name: user_id
        data_tests:
          - relationships:
              arguments: {to: ref('dim_users'), field: user_id}
      - name: movie_id
        data_tests:
          - relationships:
              arguments: {to: ref('dim_movies'), field: movie_id}
      - name: rating
        description: From half a star to five.
        data_tests:
          - within_range:
              arguments: {low: 0.5, high: 5}
      - name: rated_at
        description: In UTC.
      - name: synced_at
        description: When a rating of this pair last changed in the raw table. The next build goes on from here.

  - name: dim_movies_with_tags
    description: Movies with their genome tags. It is not stored; `movies_with_tags` reads it and tests its key.

  - name: movies_with_tags
    description: One row for each movie and genome tag that describes it.
    data_tests:
      - unique_key:
          arguments: {columns: [movie_id, tag_id]}

  - name: mart_movie_releases
    description: Each rating with the movie's release date, and whether that date is known.
    data_tests:
      - unique_key:
          arguments: {columns: [user_id, movie_id]}
