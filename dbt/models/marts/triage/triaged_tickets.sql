select
    tickets.ticket_id,
    tickets.subject,
    tickets.queue,
    answers.queue as suggested_queue,
    tickets.ticket_type,
    answers.ticket_type as suggested_type,
    answers._model as suggested_by
from {{ source('ticket_answers', 'triage') }} as answers
inner join {{ ref('stg_support__tickets') }} as tickets on tickets.ticket_id = answers.ticket_id
