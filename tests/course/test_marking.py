from collections import Counter

import pytest
import torch

from yolov4_edu.boxes import iou
from yolov4_edu.course import bug_hunt
from yolov4_edu.course.marking import own, student_id
from yolov4_edu.data import demo_scene


def test_own_notices_the_package_at_any_depth():
    box = torch.tensor([0.0, 0, 2, 2])
    assert own(lambda: box.sum())() == 4
    assert own(lambda: iou(box, box), allow=["boxes"])() == 1
    for borrowed in (iou, lambda a, b: next(map(iou, [a], [b]))):
        with pytest.raises(AssertionError, match=r"calls yolov4_edu\.boxes\.iou"):
            own(borrowed)(box, box)


def test_a_graded_student_cannot_choose_an_id(tmp_path, monkeypatch):
    assert student_id(" Typed ") == "typed"
    (folder := tmp_path / "autograded/S17/3_bug_hunt").mkdir(parents=True)
    monkeypatch.chdir(folder)
    assert student_id("typed") == "s17"


@pytest.mark.parametrize("name", bug_hunt.SOUND)
def test_each_fault_breaks_its_contract_and_shows_a_symptom(name):
    assert bug_hunt.keeps_contract(name, bug_hunt.SOUND[name], 71)
    assert not bug_hunt.keeps_contract(name, bug_hunt.FAULTY[name], 71)

    def seen(case):
        image, found = case.detect(bug_hunt.png(demo_scene().image))
        samples = [sample.image.tobytes() for sample in case.epoch(0)]
        return image.tobytes(), found.boxes.round().tolist(), case.first_guesses(demo_scene()).tolist(), samples

    sound = bug_hunt.Pipeline(bug_hunt.SOUND)
    assert seen(sound.repaired(name, bug_hunt.FAULTY[name])) != seen(sound)


def test_classmates_get_different_faults():
    def faults(student):
        cases = bug_hunt.cases(student).values()
        return tuple(name for case in cases for name, stage in case._stages.items() if stage is bug_hunt.FAULTY[name])

    drawn = Counter(faults(f"s{number}") for number in range(30))
    assert len(drawn) >= 28 and all(len(set(four)) == 4 for four in drawn) and faults("s0") in drawn
