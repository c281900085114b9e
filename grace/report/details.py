"""What the page shows when a question is opened. Whatever questions share is stored once."""

from typing import Any

from grace.core.records import Record
from grace.evaluation.examples import find_matching_answers
from grace.report.graphs import list_graph_concepts, serialize_graph
from grace.report.interning import InternTable
from grace.report.photos import ThumbnailStore
from grace.report.privacy import get_file_name, strip_directory
from grace.report.view import Evidence, PerceivedRecord, Trace
from grace.text.answers import get_majority_answer

_REPLY_KEYS = ("readable", "confidence", "status", "needs_review", "unfamiliar", "overruled_by")


class DetailBuilder:
    """A prompt is a list of lines in `texts`, so an example's text is stored once for all prompts."""

    def __init__(self, thumbnails: ThumbnailStore) -> None:
        self._thumbnails = thumbnails
        self._texts, self._scenes, self._graphs, self._examples = (
            InternTable(),
            InternTable(),
            InternTable(),
            InternTable(),
        )
        self._texts.add("")

    def get_tables(self) -> dict[str, list[Any]]:
        """Return the interned values that the details refer to by index."""
        return {
            "texts": self._texts.items,
            "scenes": self._scenes.items,
            "graphs": self._graphs.items,
            "examples": self._examples.items,
            "photos": self._thumbnails.images,
        }

    def build_detail(self, record: Record, run: int, evidence: Evidence) -> dict[str, Any]:
        """Build the evidence for one run's answer to one question.

        Args:
            record: The question, with its labels.
            run: The index of the run.
            evidence: That run's evidence.

        Returns:
            The JSON value that `assets/detail.js` draws, without the keys that the run has no data for.
        """
        trace = evidence.traces[record.id]
        perceived = trace.perceived
        detail = {
            "scene": self._add_scene(perceived),
            "context": trace.context,
            **self._describe_reply(trace.reply),
        }
        if graphs := evidence.test_graphs:
            graph = int(graphs.layout.of_record[perceived.position])
            detail["graph"] = self._graphs.add(
                (run, graph), lambda: serialize_graph(graphs, graph, perceived.record, self._texts)
            )
        if trace.retrieval:
            detail |= self._describe_retrieval(record, trace.retrieval, run, evidence)
        detail |= self._describe_prompts(trace.reply)
        if trace.swap:
            detail["swap"] = _describe_swap(trace)
        return {key: value for key, value in detail.items() if value is not None}

    def _add_scene(self, perceived: PerceivedRecord) -> int:
        record, photo = perceived.record, self._thumbnails.get_index(perceived)
        name = get_file_name(str(record.image)) if record.image else None

        def build_scene() -> dict[str, Any]:
            objects = [
                [self._texts.add(item.label), *(round(side, 3) for side in item.box or ())]
                for item in record.objects or ()
            ]
            return {"photo": photo, "file": name, "caption": record.caption, "objects": objects}

        return self._scenes.add((photo, name, record.caption, record.objects), build_scene)

    def _describe_prompts(self, reply: dict[str, Any]) -> dict[str, Any]:
        prompts = [
            {
                "lines": [self._texts.add(line) for line in sent["prompt"].split("\n")],
                "raw": sent.get("raw") or "",
            }
            for sent in reply.get("ensemble") or [reply]
            if sent.get("prompt") and reply["status"]
        ]
        return {"prompts": prompts or None, "dropped": reply.get("dropped_examples") or None}

    def _describe_reply(self, reply: dict[str, Any]) -> dict[str, Any]:
        return {
            **{key: reply.get(key) for key in _REPLY_KEYS},
            "scorers": [[s["name"], s["answer"], s["probability"]] for s in reply.get("scorers") or ()]
            or None,
            "facts": [
                [self._texts.add(fact["text"]), strip_directory(fact["source"] or ""), fact["line"]]
                for fact in reply.get("facts") or ()
            ]
            or None,
            "candidates": [[c["answer"], c["probability"]] for c in reply.get("candidates") or ()] or None,
        }

    def _describe_retrieval(
        self, record: Record, row: dict[str, Any], run: int, evidence: Evidence
    ) -> dict[str, Any]:
        indices = [self._add_example(id_, run, evidence) for id_ in row["examples"]]
        shown = (self._examples.items[example_index]["answer"] for example_index in indices)
        return {
            "examples": indices,
            "hits": find_matching_answers(record, shown, evidence.case_sensitive),
            "program": row.get("program"),
            "subgraph": row.get("subgraph"),
            **{key: [round(1000 * s) for s in row[key]] for key in ("scores", "s_f", "s_r") if key in row},
        }

    def _add_example(self, id_: str, run: int, evidence: Evidence) -> int:
        def build_example() -> dict[str, Any]:
            perceived, graphs = evidence.examples[id_], evidence.pool_graphs
            return {
                "question": perceived.record.question,
                "answer": get_majority_answer(perceived.record.answers or ()),
                "photo": self._thumbnails.get_index(perceived),
                "concepts": list(map(self._texts.add, list_graph_concepts(graphs, perceived.position)))
                if graphs
                else [],
            }

        return self._examples.add((run, id_), build_example)


def _describe_swap(trace: Trace) -> dict[str, Any]:
    assert trace.swap
    before, after = trace.swap["original"], trace.swap["swapped"]
    return {
        "question": after["question"],
        "context": after.get("context"),
        "answer": after.get("answer"),
        "replaced": len(set(before["examples"]) - set(after["examples"])),
    }
