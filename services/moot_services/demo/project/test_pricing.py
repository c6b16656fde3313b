import unittest
from unittest import mock

import pricing


class Quotes(unittest.TestCase):
    def test_a_quote_follows_the_rate(self):
        with mock.patch.dict(pricing.RATES, EUR=0.9):
            self.assertEqual(pricing.quote("lamp", "EUR"), 90.0)
            pricing.set_rate("EUR", 0.5)
            self.assertEqual(pricing.quote("lamp", "EUR"), 50.0)

    def test_a_second_quote_is_quick(self):
        pricing.quote("desk", "USD")
        with mock.patch("time.sleep") as lookup:
            pricing.quote("desk", "USD")
        lookup.assert_not_called()
