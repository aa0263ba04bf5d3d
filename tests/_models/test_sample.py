import numpy as np

from stged._models.sample import sample_spots


def test_slides_get_equal_parts_and_a_rare_type_is_kept():
    libraries = np.repeat([0, 1], [9000, 1000])
    present = np.ones((10_000, 2), bool)
    present[20:, 1] = False
    usable = np.arange(10_000) % 10 > 0
    sample = sample_spots(usable, libraries, 200, 0, present)
    assert len(set(sample)) == 200
    assert (np.diff(sample) > 0).all()
    assert usable[sample].all()
    assert present[sample, 1].sum() == 18
    assert 85 <= libraries[sample].sum() <= 100


def test_a_small_section_is_taken_whole():
    assert list(sample_spots(np.array([True, False, True]), np.zeros(3, int), 5, 0)) == [0, 2]
