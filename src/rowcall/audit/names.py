"""What the names of tables and columns say about keys."""

import re

from rowcall.core.names import snake_case

KEY_ENDING = re.compile(r"_?(id|key|sk|code|number)$")
_DECORATION = re.compile(r"^(stg|int|dim|fct|fact|base|raw|src|snap|snapshot|tbl|lkp|ref)_|_(dim|snapshot|tmp)$")
_NO_QUANTITY = re.compile(r"(.*_)?(id|key|sk|pk|fk|hash|code|number|no|zip|phone|ssn|iban|sku|year)|_line")


def may_be_quantity(column: str) -> bool:
    """Tells by a column's name whether the size and the sum of its numbers mean anything. A key's do not."""
    return not (_NO_QUANTITY.fullmatch(column.lower()) or _NO_QUANTITY.fullmatch(snake_case(column)))


def singular(name: str) -> str:
    return re.sub(r"(?<!s)s$", "", re.sub(r"(?<=ss)es$", "", re.sub(r"ies$", "y", name)))


def is_table_of(table: str, thing: str) -> bool:
    """`stg_shop__customers` and `dim_customer` are tables of `customer`. `vip_customers` is not."""
    bare = _DECORATION.sub("", re.split(r"__|\.", table.lower())[-1])
    return bool(thing) and (singular(bare) == singular(thing) or bare == f"{thing}es")


def thing_of(column: str) -> str:
    """`customer` for `customer_id`, and nothing for `id`."""
    return KEY_ENDING.sub("", column)
