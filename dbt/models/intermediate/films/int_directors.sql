select distinct director
from {{ ref('stg_films__films') }}
where director is not null
