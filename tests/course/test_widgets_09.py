import numpy as np
import pytest

from yolov4_edu.course.widgets.mosaic_cut import FOUR, OTHERS, SIZE, MosaicCut, pieces
from yolov4_edu.data import BUNDLED_PHOTOS, mosaic


def test_the_lessons_photograph_by_hand():
    widget = MosaicCut()
    mine = [piece for piece in pieces(*widget.inputs(), widget.cut, 0.5) if piece.tile == 0]  # moved by (−96, −108)
    assert [piece.outcome for piece in mine] == ["clipped", "clipped", "dropped"]
    assert mine[2].visible == pytest.approx((0.6 * 200 - 96) / (0.6 * 136))  # the dog's right edge and width


def test_the_dog_gets_its_box_back_where_the_lesson_says():
    widget = MosaicCut()
    for x, outcome in ((304, "dropped"), (305, "clipped")):
        assert pieces(*widget.inputs(), (x, 180), 0.5)[2].outcome == outcome


def test_the_other_three_are_the_same_on_every_machine():
    assert sorted([FOUR[0], *OTHERS]) == sorted(BUNDLED_PHOTOS)


def test_the_readers_own_picture_fills_a_tile_and_brings_no_boxes():
    widget = MosaicCut()
    widget.controls["picture"].add("red.png", np.full((900, 300, 3), (255, 0, 0), dtype=np.uint8))
    samples, warps = widget.inputs()
    assert (mosaic(samples, warps, SIZE, widget.cut).image[:170, :210] == (255, 0, 0)).all()
    assert {piece.tile for piece in pieces(samples, warps, widget.cut, 0)} == {1, 2, 3}
    assert (widget.problem, widget.frame.numbers["kept"]) == ("", 2)


@pytest.mark.parametrize("cut", [(186, 110), (1, 287), (70, 45)])
@pytest.mark.parametrize(("jitter", "min_visible"), [(0, 0), (0.3, 0.2), (0.15, 0.9)])
def test_the_boxes_and_counts_are_those_of_the_packages_mosaic(cut, jitter, min_visible):
    widget = MosaicCut()
    widget.set(jitter=jitter, min_visible=min_visible, pictures=2)
    numbers, (samples, warps) = widget.drag("the cut", *cut), widget.inputs()
    expected = mosaic(samples, warps, SIZE, cut, min_visible).boxes
    drawn = [piece.left for piece in pieces(samples, warps, cut, min_visible) if piece.outcome != "dropped"]
    np.testing.assert_allclose(np.reshape(drawn, (-1, 4)), expected)
    assert numbers["kept"] + numbers["clipped"] == len(expected)
    assert numbers["dropped"] == sum(len(sample.boxes) for sample in samples) - len(expected)


def test_the_window_moves_the_cut_the_other_way():
    widget = MosaicCut()
    x, y = widget.handle("the window").at
    assert widget.drag("the window", x + 10, y - 4)["cut"] == "(278, 184)"
    assert widget.drag("the window", 0, 0)["cut"] == "(383, 287), beyond training's 20 to 80%"


def test_a_higher_threshold_leaves_more_in_view_without_a_label():
    widget = MosaicCut()
    low, high = widget.set(min_visible=0), widget.set(min_visible=1)
    assert low["in view but unlabelled"] == high["clipped"] == 0
    assert high["in view but unlabelled"] == low["clipped"] > 0
