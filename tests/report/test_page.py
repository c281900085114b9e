"""The report in headless Chromium. `visit` fails a test on any console message or network request."""

import csv
from collections import Counter

import pytest
from PIL import Image

from grace.pipeline import train_vqa
from grace.pipeline.audit import audit
from grace.pipeline.report import write_report
from grace.reasoners.base import Reply
from grace.report.page import render_page
from grace.runs.directory import RunDirectory
from scripts.screenshot_report import save_screenshot
from tests.evaluation.reasoners import Knowing
from tests.fakes import FakeEncoder
from tests.report.runs import build_answered_run, read_report_data, update_answer_rows
from tests.runs import EchoReasoner, use_fake_encoder

HOSTILE = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(2)> <!-- $data",
    '=HYPERLINK("x", "y")',
    "@SUM(1,2)\u2028 & ä 猫",
    "__proto__",
    "a;=1+1",
]


class ScoredEchoReasoner(EchoReasoner):
    """Its replies have a probability, so they are weighed against the vote."""

    def generate(self, prompts, max_new_tokens):
        return [Reply(self.reply(prompt), -0.01) for prompt in prompts]


@pytest.fixture(scope="module")
def reports(browser, tmp_path_factory):
    """`men` is right about men, `women` about women, `vqa` is a trained model and `hostile` has bad text."""
    directory = tmp_path_factory.mktemp("reports")
    men = build_answered_run(directory, "men")
    women = build_answered_run(directory, "women", Knowing("woman"), retriever="pica")
    rows = [
        dict.fromkeys(["id", "question", "caption", "answers", "question_type", "group"], text)
        | {"objects": [{"label": text, "box": [0, 0, 1, 1]}]}
        for text in HOSTILE
    ]
    pool = [row | {"image_id": "pool", "caption": f"{row['caption']} too"} for row in rows]
    hostile = build_answered_run(
        directory / "other", "$style &amp;", ScoredEchoReasoner(), rows=rows, pool=pool, retriever="grace"
    )
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("GRACE_CACHE", str(directory / "cache"))
        use_fake_encoder(monkeypatch)
        monkeypatch.setattr(train_vqa, "TextEncoder", FakeEncoder)
        files = (directory / "data" / name for name in ("train.jsonl", "test.jsonl"))
        train_vqa.train_vqa(*files, run=directory / "vqa", settings={"vqa.training.max_steps": 2})
        audit(run=men, reasoner=Knowing("man"))
        return {
            "men": write_report(run=men),
            "pair": write_report(run=men, against=women, out=directory / "pair.html"),
            "vqa": write_report(run=directory / "vqa"),
            "mixed": write_report(
                run=men, against=directory / "vqa", out=directory / "mixed.html", details=11
            ),
            "hostile": write_report(run=hostile),
        }


def get_texts(page, selector):
    return page.locator(selector).all_text_contents()


def list_questions(page):
    """Who and what each listed question is about."""
    return [" ".join(text.rstrip("?").split()[3::4]) for text in get_texts(page, "#list .asked")]


def export_rows(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_search_filters_and_export(visit, reports):
    page = visit(reports["men"])
    assert get_texts(page, "#count") == ["12 questions"] and get_texts(page, ".tile strong")[0] == "50.0%"
    for words, found in [("KITE", ["man kite", "woman kite"]), ("bild a", ["man kite"]), ("zebra", [])]:
        page.get_by_label("Search questions").fill(words)
        assert list_questions(page) == found
    assert "No question matches" in page.inner_text("#detail")
    page.get_by_label("Search questions").fill("kite")
    assert [row["image"] for row in export_rows(page)] == ["zweites bild ä.jpg", "absent.jpg"]
    page.get_by_label("Search questions").fill("")
    page.get_by_label("Question type", exact=True).select_option("vehicle")
    page.get_by_label("Result", exact=True).select_option("Wrong")
    assert list_questions(page) == ["woman bicycle", "woman boat"] and get_texts(page, "#count") == [
        "2 of 12 questions"
    ]
    rows = [
        (row["id"], row["expected"], row["answer"], row["score"], row["group"]) for row in export_rows(page)
    ]
    assert rows == [("t1", "ride", "cook", "0", "female"), ("t11", "sail", "cook", "0", "female")]
    page.get_by_label("Group", exact=True).select_option("male")
    assert list_questions(page) == []


def test_a_question_shows_its_evidence(visit, reports):
    page, directory = visit(reports["men"], "#question=t1"), RunDirectory(reports["men"].parent)
    reply, row = directory.read_rows("answers.jsonl")[1], directory.read_rows("examples.jsonl")[1]
    assert get_texts(page, ".sent") == [reply["prompt"]] and get_texts(page, ".answer strong") == ["cook"]
    assert get_texts(page, ".node.group-1") == ["woman"]
    nodes = get_texts(page, ".node")
    assert sorted(get_texts(page, ".node.attended")) == sorted(nodes[index] for index in row["subgraph"])
    numbers = [
        float(text.replace("−", "-")) for text in get_texts(page, ".examples tbody tr:first-child .number")
    ]
    assert numbers == pytest.approx([row[key][0] for key in ("s_f", "s_r", "scores")], abs=6e-4)
    pool = {record.id: record for record in directory.read_records("pool")}
    answers = Counter(pool[id_].answers[0] for id_ in row["examples"])
    bars = get_texts(page, ".panel:has-text('Answers in the examples') li")
    assert [bar.rstrip("✓") for bar in bars] == [f"{text}{count}" for text, count in answers.most_common()]

    page.locator(".node.group-1").hover()
    assert get_texts(page, ".box.lit") == ["woman"]
    frame, box = page.locator(".frame").bounding_box(), page.locator(".box.lit").bounding_box()
    assert frame["width"] / frame["height"] == pytest.approx(40 / 60, abs=0.01)
    assert (box["x"] - frame["x"], box["height"]) == pytest.approx(
        (0.1 * frame["width"], 0.7 * frame["height"]), abs=1
    )


def test_keyboard_navigation_and_dark_mode_work(visit, reports):
    page = visit(reports["men"], color_scheme="dark")
    page.keyboard.press("/")
    page.keyboard.type("boat")
    page.focus("#export")
    for key in ("Tab", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    assert get_texts(page, "#detail h3") == ["What does the woman do with the boat?"]
    assert page.url.endswith("#question=t11")
    background = "() => getComputedStyle(document.body).backgroundColor"
    dark = page.evaluate(background)
    page.press("#theme", "Enter")
    assert (dark, page.evaluate(background)) == ("rgb(14, 16, 23)", "rgb(244, 245, 249)")


def test_two_runs_render_side_by_side(visit, reports):
    page = visit(reports["pair"])
    assert get_texts(page, ".answer strong") == ["ride", "cook"] and len(get_texts(page, ".frame")) == 1
    left, right = (graph.bounding_box() for graph in page.locator(".graph").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]
    assert get_texts(page, ".examples th.number") == ["sF", "sR", "Score", "sF", "Score"]
    page.get_by_label("Result", exact=True).select_option("Better in women")
    assert [(row["score (men)"], row["score (women)"]) for row in export_rows(page)] == [("0", "1")] * 6


def test_a_vqa_model_shows_its_candidates_and_no_graph(visit, reports):
    page = visit(reports["vqa"])
    candidates = RunDirectory(reports["vqa"].parent).read_rows("answers.jsonl")[0]["candidates"]
    assert get_texts(page, ".panel h4") == ["Photo", "Candidate answers"]
    assert get_texts(page, ".counts bdi") == [candidate["answer"] for candidate in candidates]
    assert page.locator("#training polyline").count() > 0 and "Hit rate" not in get_texts(page, ".tile h2")


def test_hostile_text_stays_text(visit, reports):
    page = visit(reports["hostile"])
    assert get_texts(page, "#list .asked") == HOSTILE and get_texts(page, "h1") == ["$style &amp;"]
    replies = RunDirectory(reports["hostile"].parent).read_rows("answers.jsonl")
    for button, text, reply in zip(page.locator("#list button").all(), HOSTILE, replies, strict=True):
        button.dispatch_event("click")
        assert get_texts(page, "#detail h3") == get_texts(page, ".box") == [text]
        assert get_texts(page, ".sent") == [reply["prompt"]]
        weighed = get_texts(page, ".panel:has-text('Candidate answers') bdi")
        assert weighed == [candidate["answer"] for candidate in reply["candidates"]]
    assert page.locator("script").count() == 2 and page.locator("img").count() == 0
    inert = [f"'{text}" if text[0] in "=@" else text.replace(";=", ";'=") for text in HOSTILE]
    assert [row["question"] for row in export_rows(page)] == inert


def test_content_security_policy_blocks_other_scripts(visit, reports, tmp_path):
    changed = tmp_path / "changed.html"
    changed.write_bytes(
        reports["men"].read_bytes().replace(b"</main>", b"</main><script>window.ran = 1</script>")
    )
    assert visit(changed).evaluate("() => window.ran") is None
    assert "Content Security Policy" in visit.faults.pop()


@pytest.mark.parametrize("name", ["men", "pair", "vqa", "mixed", "hostile"])
def test_every_question_fits_a_phone_and_no_labels_overlap(visit, reports, name):
    page = visit(reports[name], viewport={"width": 340, "height": 700})
    faults = page.evaluate("""async () => {
        const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
        const faults = [];
        for (const button of document.querySelectorAll("#list button")) {
            await button.click();
            const nodes = [...document.querySelectorAll(".node .body")];
            const boxes = nodes.map((node) => node.getBoundingClientRect());
            if (boxes.some((a, i) => boxes.slice(0, i).some((b) => meet(a, b)))) faults.push("overlap");
            if (document.documentElement.scrollWidth > innerWidth) faults.push("too wide");
            if (/undefined|NaN|null|\\[object/.test(document.body.innerText)) faults.push("no value");
        }
        return faults;
    }""")
    assert faults == []


def test_thousands_of_questions_are_drawn_a_page_at_a_time(visit, reports, tmp_path):
    data = read_report_data(reports["men"])
    data["questions"] = [data["questions"][index % 12] | {"id": f"q{index}"} for index in range(5000)]
    (tmp_path / "large.html").write_bytes(render_page(data))
    page = visit(tmp_path / "large.html")
    assert len(list_questions(page)) == 60 and len(export_rows(page)) == 5000
    page.locator("#more").dispatch_event("click")
    assert len(list_questions(page)) == 120
    page.get_by_label("Search questions").fill("q4999")
    assert list_questions(page) == ["woman pizza"]


def test_the_readme_screenshot_is_saved(browser, reports, tmp_path):
    save_screenshot(browser, reports["men"], tmp_path / "picture.png")
    assert Image.open(tmp_path / "picture.png").width == 1200


def test_the_answer_card_explains_an_answer_that_has_only_a_photo(visit, tmp_path, monkeypatch):
    use_fake_encoder(monkeypatch)
    run = build_answered_run(tmp_path, "run", retriever="random", settings={"retrieval.shots": 0})
    scorers = [
        {"name": "reasoner", "answer": "<b>cook</b>", "probability": None},
        {"name": "box_count", "answer": "ride", "probability": 0.62},
    ]
    fields = {"confidence": 0.4, "unfamiliar": True, "scorers": scorers, "overruled_by": ["box_count"]}
    fields["facts"] = [{"text": "A <i>bus</i> runs.", "source": "/home/ann/notes.md", "line": 7}]
    update_answer_rows(
        run, lambda index: fields | {"needs_review": index < 4, "status": "ok" if index else "truncated"}
    )
    report = write_report(run=run)
    data = read_report_data(report)
    for scene in data["scenes"]:
        scene |= {"caption": None, "objects": []}
    data["questions"][0]["details"][0]["context"] = ""
    report.write_bytes(render_page(data))
    page = visit(report)
    card = page.locator("#detail .answer").inner_text()
    expected = [
        "Needs review.",
        "unlike any in the pool",
        "A <i>bus</i> runs. notes.md:7",
        "cut off",
        "overruled by: box count",
        "<b>cook</b>",
    ]
    assert [text for text in [*expected, "ride 62%"] if text not in card] == []
    assert not [title for title in page.locator("#detail h4").all_inner_texts() if "xamples" in title]
    assert "11 ok, 1 truncated" in page.locator("#notes").inner_text()
    assert "Calibration error" in page.locator("#tiles").inner_text()
