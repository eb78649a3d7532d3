"""Holds `kpindex export` to kpindex's own ranking, on a real OpenSearch.

Run it through with-server.sh. KPINDEX names the program, by default target/release/kpindex,
and KPINDEX_EXPORT_FORMAT the format, by default opensearch.
"""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

from compare import LEAST_SHARE, Comparison
from engine import EngineIndex

ROOT = Path(__file__).resolve().parents[2]
KPINDEX = Path(os.environ.get("KPINDEX", ROOT / "target/release/kpindex")).resolve()
FORMAT = os.environ.get("KPINDEX_EXPORT_FORMAT", "opensearch")
SAMPLE = ROOT / "sample/corpus.jsonl"

UNTIDY = [
    {
        "id": 'a/"b" ?',
        "text": "The user's U.S.A. e-mail: naïve C++ 3.14 漢字 İZMİR",
        "year": 1,
    },
    {
        "id": 7,
        "title": "Häuser und Wohnungen",
        "year": "unknown",
        "": {"_id": [1, "x"]},
    },
    {"id": "empty", "text": "", "contents": {"a.b": 1}, "_index": "other"},
]
QUERIES = [
    "ranking queries with postings of ranking",
    "users’ naïve u.s.a 3.14 漢 izmir",
    "Haus Wohnung",
    "the of",
    "",
    'bread" OR title:* AND -postings \\ \n {{size}} /a.*/ <b>&amp;',
    '"}}, {"match_all": {}}, {"match": {"text": {"query": "',
]


class ExportTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.url = os.environ["OPENSEARCH_URL"]
        self.write("untidy.jsonl", UNTIDY)

    def write(self, name: str, records: list[Any]) -> Path:
        path = self.folder / name
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    def kpindex(self, *arguments: str | Path) -> Any:
        command = [KPINDEX, "--json", *arguments]
        return json.loads(subprocess.check_output(command, cwd=self.folder))

    def load(self, build: str = "", export: str = "") -> EngineIndex:
        self.kpindex("build", SAMPLE, "untidy.jsonl", "--index=index", *build.split())
        options = f"--index=index --output=export --format={FORMAT} {export}"
        self.kpindex("export", *options.split())
        engine = EngineIndex(self.url, "test")
        self.assertEqual(engine.load(self.folder / "export"), 20 + len(UNTIDY))
        self.addCleanup(engine.request, "DELETE", "/test")
        return engine

    def scores(
        self, engine: EngineIndex, query: str, *options: str
    ) -> dict[str, tuple[float, float]]:
        """Each hit's score in kpindex, and in the engine less the factor k1 + 1."""
        mapping = json.loads((self.folder / "export/mapping.json").read_text())
        factor = mapping["settings"]["similarity"]["kpindex_bm25"]["k1"] + 1
        hits = self.kpindex(
            "search", "--index=index", "--hits=50", *options, "--", query
        )
        ours = {hit["id"]: hit["score"] for hit in hits}
        theirs = {
            hit["_id"]: hit["_score"] / factor for hit in engine.search(query, 50)
        }
        return {key: (ours.get(key, 0), theirs.get(key, 0)) for key in ours | theirs}

    def assert_same_scores(self, engine: EngineIndex, *options: str) -> None:
        compared = 0
        for query in QUERIES:
            for key, (ours, theirs) in self.scores(engine, query, *options).items():
                self.assertAlmostEqual(ours, theirs, 3, f"{key} for {query!r}")
                compared += 1
        self.assertGreater(compared, 5)

    def test_without_expansion_any_query_scores_as_in_kpindex(self) -> None:
        self.assert_same_scores(self.load(export="--no-expansion"), "--no-expansion")

    def test_the_paper_preset_scores_as_in_kpindex(self) -> None:
        self.assert_same_scores(self.load("--preset=paper"))

    def test_another_language_scores_as_in_kpindex(self) -> None:
        self.assert_same_scores(self.load("--generator=none --stemmer=spanish"))

    def test_documents_come_back_whole_however_long_the_query(self) -> None:
        query = "Häuser " + " ".join(f"word{number}" for number in range(3000))
        hit = self.load().search(query)[0]
        self.assertEqual(hit["_id"], "7")
        self.assertEqual(
            hit["_source"]["fields"], {"year": "unknown", "": {"_id": [1, "x"]}}
        )
        self.assertNotIn("expansion", hit["_source"])

    def test_added_raised_and_lowered_terms_score_as_in_kpindex(self) -> None:
        engine = self.load()
        template = json.loads((self.folder / "export/template.json").read_text())
        text_clause = template["script"]["source"]["query"]["bool"]["should"][0]
        kept = float(text_clause["match"]["contents"]["boost"])
        changes = []
        for word in [
            "recommender",
            "users",
            "queries",
            "documents",
            "model",
            "from",
            "we",
        ]:
            plain = self.scores(engine, word, "--no-expansion")
            for key, (ours, theirs) in self.scores(engine, word).items():
                text = plain.get(key, (0, 0))[0]
                self.assert_encodes(ours - kept * text, theirs - kept * text)
                changes.append((text > 0, ours > text))
        self.assertEqual(set(changes), {(False, True), (True, True), (True, False)})

    def test_a_pair_scores_as_in_kpindex(self) -> None:
        engine = self.load()
        pair = self.scores(engine, "web crawl")["s01"]
        apart = self.scores(engine, "crawl web")["s01"]
        self.assertGreater(pair[0], apart[0] + 0.05)
        self.assert_encodes(pair[0] - apart[0], pair[1] - apart[1])

    def assert_encodes(self, ours: float, theirs: float) -> None:
        """To within half a step of the encoding, which is that of the square root."""
        self.assertAlmostEqual(max(ours, 0) ** 0.5, max(theirs, 0) ** 0.5, delta=0.075)

    def test_a_query_has_pairs_across_its_stop_words(self) -> None:
        body = {
            "analyzer": "kpindex_pairs",
            "text": "The ranking of the queries, fast search in",
        }
        reply = self.load().request("POST", "/test/_analyze", json.dumps(body).encode())
        pairs = [token["token"] for token in reply["tokens"]]
        self.assertEqual(pairs, ["rank+queri", "queri+fast", "fast+search"])

    def test_the_gain_arrives(self) -> None:
        """Each document's best absent phrase is a topic, to which it alone is relevant."""
        self.kpindex("build", SAMPLE, "--index=index")
        documents = [row for row in self.kpindex("expand", SAMPLE) if row["absent"]]
        topics = [
            {"_id": row["id"], "text": row["absent"][0]["phrase"]} for row in documents
        ]
        qrels = self.folder / "qrels.txt"
        qrels.write_text("".join(f"{row['id']} 0 {row['id']} 1\n" for row in documents))
        files = self.folder / "index", self.write("topics.jsonl", topics), qrels
        comparison = Comparison(KPINDEX, self.url, *files, "ndcg_cut.10", FORMAT)
        self.assertGreaterEqual(comparison.share_of_gain(), LEAST_SHARE)


if __name__ == "__main__":
    unittest.main()
