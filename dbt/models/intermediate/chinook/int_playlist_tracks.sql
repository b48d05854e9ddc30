select
    entries.playlist_track_key,
    entries.playlist_id,
    playlists.playlist_name,
    entries.track_id,
    tracks.track_name,
    tracks.album_title,
    tracks.artist_name
from {{ ref('stg_chinook__playlist_track') }} as entries
left join {{ ref('stg_chinook__playlist') }} as playlists on playlists.playlist_id = entries.playlist_id
left join {{ ref('int_tracks') }} as tracks on tracks.track_id = entries.track_id
