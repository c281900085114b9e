"""Small benchmarks in their official layouts and archives."""

import io
import json
import tarfile
import zipfile

from PIL import Image


def encode_json(value):
    return json.dumps(value).encode()


def build_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_tar(files, mode="w:gz"):
    """A key may be a `TarInfo`, for an entry that is not a regular file."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name) if isinstance(name, str) else name
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


def make_jpeg(shade=0):
    buffer = io.BytesIO()
    Image.new("RGB", (16, 16), (shade % 256, 0, 0)).save(buffer, "JPEG")
    return buffer.getvalue()


def make_vqa_rows(photos, *, raw=False, **extra):
    """Two questions on each photo: question 71 is the second on photo 7."""
    questions, annotations = [], []
    for photo in photos:
        for number, (text, kind, answer) in enumerate(
            [("Is it", "yes/no", "yes"), ("What is", "other", "race")]
        ):
            ids = {"question_id": photo * 10 + number, "image_id": photo, **extra}
            answers = [
                {"answer_id": i, "answer": answer, "answer_confidence": "yes"}
                | ({"raw_answer": answer.replace("race", "racing")} if raw else {})
                for i in range(1, 11)
            ]
            questions.append({**ids, "question": f"{text} {photo}?"})
            annotations.append(
                {**ids, "answers": answers, "question_type": text.lower(), "answer_type": kind}
            )
    return questions, annotations


def _make_vqa_files(prefix, raw):
    files = {}
    for directory, photos in (("train2014", (1, 2, 3)), ("val2014", (7, 8))):
        questions, annotations = make_vqa_rows(photos, raw=raw)
        info = {"info": {"year": 2017}, "data_subtype": directory}
        files[f"{prefix}OpenEnded_mscoco_{directory}_questions.json"] = encode_json(
            {**info, "questions": questions}
        )
        files[f"{prefix}mscoco_{directory}_annotations.json"] = encode_json(
            {**info, "annotations": annotations}
        )
    return files


def _make_vqacp_files():
    files = {}
    for split, (first, second) in (("train", ((1, 2), (3,))), ("test", ((7,), (8,)))):
        parts = make_vqa_rows(first, coco_split="train2014"), make_vqa_rows(second, coco_split="val2014")
        files[f"vqacp_v2_{split}_questions.json"] = encode_json(parts[0][0] + parts[1][0])
        files[f"vqacp_v2_{split}_annotations.json"] = encode_json(parts[0][1] + parts[1][1])
    return files


def make_gqa_row(photo, answer="couch", balanced=True):
    return {
        "imageId": photo,
        "question": "What is brown?",
        "answer": answer,
        "isBalanced": balanced,
        "types": {"structural": "query", "semantic": "cat", "detailed": "categoryThat"},
        "semanticStr": "select: furniture (17)->query: name [0]",
    }


def _make_gqa_files():
    head = {"201": make_gqa_row("n7"), "203": make_gqa_row("n8"), "204": make_gqa_row("n9", balanced=False)}
    return {
        "train_balanced_questions.json": encode_json({"007": make_gqa_row("1"), "008": make_gqa_row("2")}),
        "ood_testdev_head.json": encode_json(head),
        "ood_testdev_tail.json": encode_json({"202": make_gqa_row("n7", "Futon")}),
    }


def _make_aokvqa_files():
    def make_rows(split, photos):
        return [
            {
                "split": split,
                "image_id": photo,
                "question_id": f"22Mex{photo}",
                "question": "What is he awaiting?",
                "choices": ["train", "cab"],
                "correct_choice_idx": 1,
                "direct_answers": ["cab"] * 6 + ["taxi"] * 4,
                "difficult_direct_answer": photo in (3, 9),
                "rationales": ["He has bags."],
            }
            for photo in photos
        ]

    return {
        "aokvqa_v1p0_train.json": encode_json(make_rows("train", (1, 2, 3))),
        "aokvqa_v1p0_val.json": encode_json(make_rows("val", (7, 8, 9))),
    }


UNPACKED = {
    "okvqa": _make_vqa_files("", raw=True),
    "vqav2": _make_vqa_files("v2_", raw=False),
    "vqacp": _make_vqacp_files(),
    "gqa-ood": _make_gqa_files(),
    "aokvqa": _make_aokvqa_files(),
}

TEST_IDS = {
    **dict.fromkeys(("okvqa", "vqav2", "vqacp"), ("70", "71", "80", "81")),
    "gqa-ood": ("201", "202", "203"),
    "aokvqa": ("22Mex7", "22Mex8"),
}


def build_published_files(benchmark):
    """Return the files with the names and archives that their hosts serve."""
    files = dict(UNPACKED[benchmark])
    if benchmark == "okvqa":
        return {f"{name}.zip": build_zip({name: content}) for name, content in files.items()}
    if benchmark == "vqav2":
        return {
            f"v2_{'Questions' if 'questions' in name else 'Annotations'}_"
            f"{'Train' if 'train' in name else 'Val'}_mscoco.zip": build_zip({name: content})
            for name, content in files.items()
        }
    if benchmark == "gqa-ood":
        pool = "train_balanced_questions.json"
        files["questions1.2.zip"] = build_zip({pool: files.pop(pool), "readme.txt": b"GQA"})
    return {"aokvqa_v1p0.tar.gz": build_tar(files)} if benchmark == "aokvqa" else files


def make_coco_photos(directory, photos):
    prefix = "" if directory.endswith("2017") else f"COCO_{directory}_"
    return {f"{directory}/{prefix}{photo:012d}.jpg": make_jpeg(photo * 20) for photo in photos}


OKVQA_PHOTOS = make_coco_photos("train2014", (1, 2, 3)) | make_coco_photos("val2014", (7, 8))
