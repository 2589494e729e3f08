"""The comparison of file sizes chooses its settings without seeing the test set."""

from experiments.benchmark.file_sizes import chosen


def test_a_budget_gets_the_best_held_out_setting_that_fits():
    lucky = {"held_out": 0.7, "test": 0.9, "bytes": 10}
    sound = {"held_out": 0.8, "test": 0.8, "bytes": 20}
    large = {"held_out": 0.9, "test": 0.9, "bytes": 99}
    assert chosen([lucky, sound, large], 20) is sound
    assert chosen([lucky, sound, large], 9) is None
