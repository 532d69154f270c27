import unittest

from paging import page_count


class EveryItemHasAPage(unittest.TestCase):
    def test_no_items(self):
        self.assertEqual(page_count(0, 10), 0)

    def test_the_fewest_pages_that_hold_them(self):
        for per_page in range(1, 8):
            for items in range(1, 30):
                self.assertEqual(page_count(items, per_page), len(range(0, items, per_page)))
