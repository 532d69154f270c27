import unittest

from paging import page_count


class PageCount(unittest.TestCase):
    def test_full_pages(self):
        self.assertEqual(page_count(20, 10), 2)

    def test_a_last_page_that_is_not_full(self):
        self.assertEqual(page_count(25, 10), 3)
