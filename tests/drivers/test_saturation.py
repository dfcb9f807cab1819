import numpy as np
import pytest

from labapp_drivers.saturation import peak_counts, without_blemishes

OFFSET = 500


def test_a_sensor_with_no_blemish_keeps_its_frame():
    frame = np.arange(100, dtype=np.uint16).reshape(10, 10)
    assert np.array_equal(without_blemishes(frame, np.zeros((10, 10), bool)), frame)


@pytest.mark.parametrize("focus_counts", [0, 4000])
@pytest.mark.parametrize("width_px", [3, 4, 8])
def test_a_hot_cluster_goes_and_hides_no_focus(width_px, focus_counts):
    radius2 = np.add.outer(*[(np.arange(41) - 20) ** 2] * 2)
    lit = np.uint16(OFFSET + focus_counts * 0.5 ** (4 * radius2 / width_px**2))
    hot = radius2 <= 2
    found = peak_counts(without_blemishes(np.where(hot, np.uint16(16383), lit), hot))
    assert 0.75 * peak_counts(lit) <= found <= OFFSET + 3 * focus_counts
