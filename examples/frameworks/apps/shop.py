"""The shop that the Python applications work for. shop.ts is the same shop."""

import json

INSTRUCTIONS = "You are the support desk of a bicycle shop. Look orders up; never guess."

ORDERS = {1042: {"item": "saddle", "parcel": "PX-7"}}


def find_order(order: int) -> str:
    """Gives an order's item and parcel."""
    if order not in ORDERS:
        raise LookupError(f"There is no order {order}.")
    return json.dumps(ORDERS[order])


def track_parcel(parcel: str) -> str:
    """Says where a parcel is."""
    return json.dumps({"parcel": parcel, "city": "Leeds"})


def refund(order: int) -> str:
    """Pays an order back."""
    return json.dumps({"refunded": order})
