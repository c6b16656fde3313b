"""Prices for a small shop."""

import time

RATES = {"USD": 1.0, "EUR": 0.9}  # a feed calls set_rate through the day
CATALOGUE = {"lamp": 100.0, "desk": 250.0}  # fixed for each release


def set_rate(currency: str, rate: float) -> None:
    RATES[currency] = rate


def base_price(item: str) -> float:
    time.sleep(0.05)  # the slow catalogue service
    return CATALOGUE[item]


def quote(item: str, currency: str) -> float:
    return round(base_price(item) * RATES[currency], 2)
