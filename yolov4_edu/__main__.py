"""`python -m yolov4_edu` is the same as `yolov4-edu`."""

from yolov4_edu.cli import main

if __name__ == "__main__":
    main()
