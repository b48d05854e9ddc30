select
    tracks.track_id,
    tracks.track_name,
    tracks.composer,
    tracks.milliseconds,
    tracks.unit_price,
    albums.album_title,
    artists.artist_name,
    genres.genre_name,
    media_types.media_type_name
from {{ ref('stg_chinook__track') }} as tracks
left join {{ ref('stg_chinook__album') }} as albums on albums.album_id = tracks.album_id
left join {{ ref('stg_chinook__artist') }} as artists on artists.artist_id = albums.artist_id
left join {{ ref('stg_chinook__genre') }} as genres on genres.genre_id = tracks.genre_id
left join {{ ref('stg_chinook__media_type') }} as media_types on media_types.media_type_id = tracks.media_type_id
