"""The support example: generated tickets or the real ones, through Azure Blob.

Public ticket files have no customer, agent, product or time. Those columns, and the other four files, are invented.
"""

import csv
import random
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
from pathlib import Path

from rowcall.core.errors import SettingsError
from rowcall.demo.example import Example, Workspace, write_csv
from rowcall.demo.stores import azure_landing

_SEED = 42
_AGENTS = 50
_CUSTOMERS = 5000
_START = datetime(2024, 1, 1)
_TIER_FACTORS = {"enterprise": 1, "business": 2, "standard": 3}
_PRIORITY_HOURS = {"critical": 2, "high": 4, "medium": 12, "low": 24, "very_low": 48}
_PRODUCTS = (
    *(("Desk Router", "Hardware", 129), ("Label Printer", "Hardware", 249), ("Field Laptop", "Hardware", 1190)),
    *(("Ledger Suite", "Software", 39), ("Backup Agent", "Software", 9), ("Mail Relay", "Service", 15)),
)
_GIVEN = ("subject", "body", "answer", "type", "queue", "priority", "language")
_INVENTED = ("ticket_id", "customer_id", "agent_id", "product_id", "created_at", "resolved_at")
_QUEUES = ("Technical Support", "Billing and Payments", "Product Support", "Returns and Exchanges")
_TROUBLES = ("Cannot sign in", "Charged twice", "Very slow since the update", "Export stops half way", "Wrong item")
_DETAILS = (
    "It began on Monday, and it happens every time that we try.",
    'The message says "try again later", and nothing else.',
    "We have restarted everything twice, with no change.",
    "Three people in our office have the same trouble.\nOur month ends on Friday.",
)

_BREACHES = """
select customer_tier, count(*) as tickets, min(sla_hours) as shortest_sla_hours,
    round(100 * avg(case when is_sla_breached then 1 when not is_sla_breached then 0 end), 1) as percent_breached
from support.fct_tickets group by customer_tier order by shortest_sla_hours
"""
_TRIAGED = """
select subject, queue, suggested_queue, ticket_type, suggested_type
from triage.triaged_tickets order by ticket_id limit 5
"""


def prepare(workspace: Workspace) -> Example:
    landing = azure_landing(workspace, "support")
    folder = workspace.real("support-tickets")
    real = next(iter(sorted(folder.glob("*.csv"))), None) if folder else None
    for file in sorted(write_samples(workspace.scratch_dir / "support", real).glob("*.csv")):
        landing.put(file)

    def drip(number: int) -> str:
        rng, first_id = random.Random(number), 10_000_000 + number * 10
        tickets = [{"id": str(first_id + index), **_generated_ticket(rng)} for index in range(10)]
        landing.put(_write_tickets(workspace.scratch_dir / f"tickets-{number}.csv", tickets, rng, _CUSTOMERS))
        return f"{len(tickets)} tickets"

    return Example(
        name="support",
        description=f"{'real tickets with invented customers' if real else 'sample files'} {landing.description}",
        title="SLA breaches by customer tier",
        query=_BREACHES,
        environment=landing.environment,
        more_results={"The newest tickets, as a language model has triaged them": _TRIAGED},
        drip=drip,
    )


def write_samples(
    folder: Path, real: Path | None = None, *, tickets: int = 20_000, customers: int = _CUSTOMERS
) -> Path:
    """`real` is a public file of tickets, to take in place of generated ones."""
    from faker import Faker

    fake, rng = Faker(use_weighting=False), random.Random(_SEED)
    fake.seed_instance(_SEED)

    def earlier_day() -> date:
        return _START.date() - timedelta(days=rng.randint(1, 2000))

    tiers = rng.choices(list(_TIER_FACTORS), (1, 3, 6), k=customers)
    write_csv(
        folder / "customers.csv",
        ("customer_id", "name", "email", "country", "tier", "signed_up_on"),
        [(id, fake.name(), fake.email(), fake.country_code(), tier, earlier_day()) for id, tier in enumerate(tiers, 1)],
    )
    agents = [(id, fake.name(), rng.choice(_QUEUES), earlier_day()) for id in range(1, _AGENTS + 1)]
    write_csv(folder / "agents.csv", ("agent_id", "name", "team", "hired_on"), agents)
    products = [(id, *product) for id, product in enumerate(_PRODUCTS, 1)]
    write_csv(folder / "products.csv", ("product_id", "name", "category", "price"), products)
    policies = [
        (tier, p, hours * factor) for tier, factor in _TIER_FACTORS.items() for p, hours in _PRIORITY_HOURS.items()
    ]
    write_csv(folder / "sla_policies.csv", ("tier", "priority", "resolution_hours"), policies)
    given = _read_tickets(real) if real else [_generated_ticket(rng) for _ in range(tickets)]
    _write_tickets(folder / "tickets.csv", given, rng, customers)
    return folder


def _read_tickets(path: Path) -> list[dict[str, str]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            tickets = list(csv.DictReader(file, strict=True))
    except (csv.Error, UnicodeError) as error:
        raise SettingsError(f"{path} is not a whole CSV file in UTF-8 ({error}). Download it again.") from None
    if not tickets or any(ticket.get(name) is None or None in ticket for ticket in tickets for name in _GIVEN):
        raise SettingsError(f"{path} is not a file of tickets: each row needs {', '.join(_GIVEN)}.")
    return tickets


def _generated_ticket(rng: random.Random) -> dict[str, str]:
    trouble = rng.choice(_TROUBLES)
    return {
        "subject": trouble,
        "body": " ".join([f"{trouble}.", *rng.choices(_DETAILS, k=rng.randint(1, 9))]),
        "answer": "Thank you for telling us. We are looking into it.",
        "type": rng.choice(("Incident", "Request", "Problem", "Change")),
        "queue": rng.choice(_QUEUES),
        "priority": rng.choices(("high", "medium", "low"), (3, 4, 3))[0],
        "language": "en",
        "tag_1": rng.choice(("Account", "Billing", "Performance")),
        "tag_2": rng.choice(("Urgent", "Follow-up", "")),
    }


def _write_tickets(path: Path, tickets: list[dict[str, str]], rng: random.Random, customers: int) -> Path:
    kept = [name for name in tickets[0] if name != "id" and name not in _INVENTED]

    def row(number: int, ticket: Mapping[str, str]) -> Iterable[object]:
        created = _START + timedelta(seconds=rng.randrange(365 * 86_400))
        hours = rng.lognormvariate(0.3, 0.8) * _PRIORITY_HOURS.get(ticket["priority"], 12)
        resolved = created + timedelta(seconds=int(hours * 3600)) if rng.random() < 0.95 else ""
        keys = rng.randint(1, customers), rng.randint(1, _AGENTS), rng.randint(1, len(_PRODUCTS))
        return ticket.get("id", number), *keys, created, resolved, *(ticket[name] for name in kept)

    return write_csv(path, (*_INVENTED, *kept), (list(row(*numbered)) for numbered in enumerate(tickets, 1)))
