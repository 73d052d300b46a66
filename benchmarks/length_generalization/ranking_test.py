import unittest

from ranking import reciprocal_ranks


class RankingTest(unittest.TestCase):
    def test_the_highest_score_is_first(self):
        self.assertEqual(reciprocal_ranks({"a": 0.1, "b": 0.9}), {"a": 1 / 2, "b": 1})

    def test_ties_share_their_ranks_even_where_rounding_differs(self):
        ranks = reciprocal_ranks({"a": 0.1 + 0.2, "b": 0.3, "c": 0, "d": 0})
        for name, expected in {"a": 3 / 4, "b": 3 / 4, "c": 7 / 24, "d": 7 / 24}.items():
            self.assertAlmostEqual(ranks[name], expected)
