-- A relevance is above 0 and at most 1.
select *
from {{ ref('fct_genome_scores') }}
where relevance <= 0 or relevance > 1
