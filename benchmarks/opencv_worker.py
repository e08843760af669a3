"""OpenCV 4's side of the detection race. It runs in an environment of its own, and detects once for each input line."""

import sys

import cv2

if __name__ == "__main__":
    cfg, weights, picture, threads = sys.argv[1:]
    cv2.setNumThreads(int(threads))
    model, image = cv2.dnn.DetectionModel(weights, cfg), cv2.imread(picture)
    assert image is not None
    model.setInputParams(1 / 255, (416, 416), swapRB=True)
    print(cv2.__version__, flush=True)
    for _ in sys.stdin:
        print(len(model.detect(image, 0.25, 0.45)[0]), flush=True)
