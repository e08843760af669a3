"""One small data set, written to disk as each of the common tools would."""

import json
from xml.sax.saxutils import escape

import cv2
import numpy as np

CLASSES = ("cat", "dog", "红细胞")
WIDTH, HEIGHT = 80, 48
# Each split reuses the name "a", as exporters that count from 0 do.
TRUTH = {
    "train": {"a": [(0, 4, 8, 24, 40), (2, 40, 0, 80, 12)], "b 图.v2": [(1, 10, 10, 30, 22)], "empty": []},
    "val": {"a": [(1, 20, 12, 60, 36)], "d": [(2, 0, 0, 8, 48), (0, 50, 6, 70, 30)]},
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def picture(path):
    write(path, cv2.imencode(path.suffix.lower(), np.full((HEIGHT, WIDTH, 3), 90, np.uint8))[1].tobytes())


def yolo_text(rows):
    return "".join(
        f"{k} {(x0 + x1) / 2 / WIDTH:.6f} {(y0 + y1) / 2 / HEIGHT:.6f} "
        f"{(x1 - x0) / WIDTH:.6f} {(y1 - y0) / HEIGHT:.6f}\n"
        for k, x0, y0, x1, y1 in rows
    )


def voc_text(rows, filename):
    objects = "".join(
        f"  <object>\n    <name>{escape(CLASSES[k])}</name>\n    <difficult>0</difficult>\n"
        f"    <bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox>\n"
        "    <part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>\n"
        "  </object>\n"
        for k, x0, y0, x1, y1 in rows
    )
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height><depth>3</depth></size>"
    stale = f"<filename>{filename}</filename>\n  <path>C:\\old\\{filename}</path>"
    return f"<annotation>\n  {stale}\n  {size}\n{objects}</annotation>\n"


def coco_text(images, first=1, prefix="", parent=False):
    categories = [{"id": first + k, "name": name, "supercategory": "all" * parent} for k, name in enumerate(CLASSES)]
    rows = [(number, row) for number, objects in enumerate(images.values()) for row in objects]
    content = {
        "categories": [{"id": 0, "name": "all", "supercategory": "none"}] * parent + categories,
        "images": [
            {"id": number, "file_name": f"{prefix}{name}.jpg", "width": WIDTH, "height": HEIGHT}
            for number, name in enumerate(images)
        ],
        "annotations": [
            {"id": index, "image_id": number, "category_id": first + k, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for index, (number, (k, x0, y0, x1, y1)) in enumerate(rows)
        ],
    }
    return json.dumps(content, ensure_ascii=False, indent=1)


def each(root, images, labels=None, val="val"):
    """Write every image, and its label file, to patterns with a {split} and a {name}."""
    for split, pictures in TRUTH.items():
        for name, rows in pictures.items():
            fill = {"split": val if split == "val" else split, "name": name}
            picture(root / images.format(**fill))
            if labels:
                text = yolo_text(rows) if labels.lower().endswith(".txt") else voc_text(rows, "renamed since.jpg")
                write(root / labels.format(**fill), text)


def names(root, file):
    write(root / file, "\n".join(CLASSES) + "\n")


def coco_official(root):
    each(root, "{split}2017/{name}.jpg")
    for split, images in TRUTH.items():
        write(root / f"annotations/instances_{split}2017.json", coco_text(images))
        write(root / f"annotations/captions_{split}2017.json", '{"images": [], "annotations": []}')


def coco_roboflow(root):
    each(root, "{split}/{name}.jpg", val="valid")
    for split, folder in (("train", "train"), ("val", "valid")):
        write(root / folder / "_annotations.coco.json", coco_text(TRUTH[split], parent=True))
    write(root / "README.roboflow.txt", "Exported on 1 May\n")


def coco_cvat(root):
    each(root, "images/{split}/{name}.jpg", val="Validation")
    for split, folder in (("train", "train"), ("val", "Validation")):
        write(root / f"annotations/instances_{folder}.json", coco_text(TRUTH[split], first=0))


def coco_stale_paths(root):
    each(root, "test export/{split}/{name}.JPG")
    for split, images in TRUTH.items():
        write(root / f"test export/{split}.json", coco_text(images, prefix="D:\\work\\pictures\\"))


def yolo_ultralytics(root):
    each(root, "images/{split}/{name}.jpg", "labels/{split}/{name}.txt")
    (root / "labels/train/empty.txt").unlink()
    write(root / "labels/train.cache", b"\x80\x04")
    listed = "".join(f"  {k}: {name}\n" for k, name in enumerate(CLASSES))
    write(root / "data.yaml", f"path: ../datasets/mine\ntrain: images/train\nval: images/val\ntest:\nnames:\n{listed}")


def yolo_roboflow(root):
    each(root, "{split}/images/{name}.jpg", "{split}/labels/{name}.txt", val="valid")
    splits = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
    write(root / "data.yaml", f"{splits}\nnc: 3\nnames: {list(CLASSES)}\nroboflow:\n  version: 1\n")
    write(root / "README.dataset.txt", "# Mine\n")


def yolo_roboflow_darknet(root):
    each(root, "{split}/{name}.jpg", "{split}/{name}.txt", val="valid")
    names(root, "train/_darknet.labels")
    names(root, "valid/_darknet.labels")


def yolo_cvat(root):
    each(root, "obj_{split}_data/{name}.PNG", "obj_{split}_data/{name}.txt", val="valid")
    names(root, "obj.names")
    write(
        root / "obj.data",
        "classes = 3\ntrain = data/train.txt\nvalid = data/valid.txt\nnames = data/obj.names\nbackup = backup/\n",
    )
    for split, folder in (("train", "train"), ("val", "valid")):
        write(root / f"{folder}.txt", "".join(f"data/obj_{folder}_data/{name}.PNG\n" for name in TRUTH[split]))


def yolo_darknet(root):
    for split, file in (("train", "train.txt"), ("val", "test.txt")):
        for name, rows in TRUTH[split].items():
            picture(root / f"data/obj/{name}+{len(split)}.jpg")
            write(root / f"data/obj/{name}+{len(split)}.txt", yolo_text(rows))
        write(
            root / "data" / file,
            "".join(f"/content/darknet/data/obj/{name}+{len(split)}.jpg\n" for name in TRUTH[split]),
        )
    names(root, "data/obj.names")
    write(
        root / "data/obj.data", "classes= 3\ntrain  = data/train.txt\nvalid  = data/test.txt\nnames = data/obj.names\n"
    )


def yolo_labelimg(root):
    each(root, "{split}/{name}.jpg", "{split}/{name}.txt")
    names(root, "train/classes.txt")
    write(root / "__MACOSX/train/._a.jpg", b"\0\5\26\7")
    write(root / "train/._a.txt", b"\0\5\26\7")


def voc_official(root):
    for split, images in TRUTH.items():
        for name, rows in images.items():
            picture(root / f"VOCdevkit/VOC2007/JPEGImages/{name}+{len(split)}.jpg")
            write(root / f"VOCdevkit/VOC2007/Annotations/{name}+{len(split)}.xml", voc_text(rows, f"{name}.jpg"))
        stems = [f"{name}+{len(split)}" for name in images]
        write(root / f"VOCdevkit/VOC2007/ImageSets/Main/{split}.txt", "\n".join(stems))
        write(root / f"VOCdevkit/VOC2007/ImageSets/Main/cat_{split}.txt", "".join(f"{stem} -1\n" for stem in stems))
    picture(root / "VOCdevkit/VOC2007/SegmentationClass/a+5.png")


def voc_roboflow(root):
    each(root, "{split}/{name}.jpg", "{split}/{name}.xml", val="valid")


def voc_labelimg(root):
    each(root, "{split}/images/{name}.JPG", "{split}/annotations/{name}.xml")
    (root / "train/annotations/empty.xml").unlink()


LAYOUTS = {
    name: make
    for name, make in list(globals().items())
    if name.startswith(("coco_", "yolo_", "voc_")) and not name.endswith("_text")
}
