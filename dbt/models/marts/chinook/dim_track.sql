{{
    config(
        materialized='incremental',
        incremental_strategy='delete+insert',
        unique_key='track_id',
        meta={'rowcall': {'refresh_on_edit': true}},
    )
}}

{% set parents = ['albums', 'artists', 'genres', 'media_types'] %}

with tracks as (
    {{ versions_of(
        ref('stg_chinook__track_history'), ref('snap_track'), 'track_id',
        [
            'album_id', 'genre_id', 'media_type_id', 'track_name', 'composer', 'milliseconds', 'bytes',
            'unit_price'
        ]
    ) }}
),

albums as (
    {{ versions_of(
        ref('stg_chinook__album_history'), ref('snap_album'), 'album_id',
        ['artist_id', 'album_title']
    ) }}
),

artists as (
    {{ versions_of(
        ref('stg_chinook__artist_history'), ref('snap_artist'), 'artist_id',
        ['artist_name']
    ) }}
),

genres as (
    {{ versions_of(
        ref('stg_chinook__genre_history'), ref('snap_genre'), 'genre_id',
        ['genre_name']
    ) }}
),

media_types as (
    {{ versions_of(
        ref('stg_chinook__media_type_history'), ref('snap_media_type'), 'media_type_id',
        ['media_type_name']
    ) }}
),

-- A track gets a new version whenever it, or anything that it belongs to, does. Each row here is a choice of
-- one version of each, with the time that they share.
combinations as (
    select
        tracks.track_id,
        tracks.track_name,
        tracks.composer,
        tracks.milliseconds,
        tracks.bytes,
        tracks.unit_price,
        tracks.album_id,
        albums.album_title,
        albums.artist_id,
        artists.artist_name,
        tracks.genre_id,
        genres.genre_name,
        tracks.media_type_id,
        media_types.media_type_name,
        greatest(
            {%- for parent in parents %}
            coalesce({{ parent }}.start_timestamp, {{ beginning_of_time() }}),
            {%- endfor %}
            tracks.start_timestamp
        ) as start_timestamp,
        least(
            {%- for parent in parents %}
            coalesce({{ parent }}.replaced_at, {{ end_of_time() }}),
            {%- endfor %}
            coalesce(tracks.end_timestamp, {{ end_of_time() }})
        ) as end_timestamp
    from tracks
    left join albums on albums.album_id = tracks.album_id and {{ versions_overlap('albums', 'tracks') }}
    left join artists on artists.artist_id = albums.artist_id and {{ versions_overlap('artists', 'albums') }}
    left join genres on genres.genre_id = tracks.genre_id and {{ versions_overlap('genres', 'tracks') }}
    left join media_types
        on media_types.media_type_id = tracks.media_type_id and {{ versions_overlap('media_types', 'tracks') }}
),

versions as (
    select
        {{ surrogate_key(['track_id', 'start_timestamp']) }} as track_key,
        track_id,
        track_name,
        composer,
        milliseconds,
        bytes,
        unit_price,
        album_id,
        album_title,
        artist_id,
        artist_name,
        genre_id,
        genre_name,
        media_type_id,
        media_type_name,
        start_timestamp,
        nullif(combinations.end_timestamp, {{ end_of_time() }}) as end_timestamp,
        combinations.end_timestamp = {{ end_of_time() }} as is_current
    from combinations
    where start_timestamp < combinations.end_timestamp
)

select * from versions
where {{ member_has_changed('versions', 'track_id') }}
