"""Loads what `kpindex export` wrote into OpenSearch or Elasticsearch, and searches it."""

import json
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# The server is on this machine, where a proxy from the environment would not find it.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class EngineIndex:
    url: str
    name: str

    def request(self, method: str, path: str, body: bytes | None = None) -> Any:
        kind = "x-ndjson" if path.endswith("_bulk") else "json"
        headers = {"Content-Type": f"application/{kind}"}
        request = urllib.request.Request(self.url + path, body, headers, method=method)
        try:
            with OPENER.open(request, timeout=600) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            raise RuntimeError(f"{path}: {error.read().decode():.2000}") from None

    def load(self, export: Path) -> int:
        """Creates the index and a template of the same name. Returns the number of documents."""
        self.request("PUT", f"/{self.name}", (export / "mapping.json").read_bytes())
        template = (export / "template.json").read_bytes()
        self.request("PUT", f"/_scripts/{self.name}", template)
        for part in sorted(export.glob("bulk-*.ndjson")):
            reply = self.request("POST", f"/{self.name}/_bulk", part.read_bytes())
            # A refused document does not make the request fail.
            for item in reply["items"]:
                if "error" in item["index"]:
                    raise RuntimeError(f"{part}: {item['index']}")
        self.request("POST", f"/{self.name}/_refresh")
        return int(self.request("GET", f"/{self.name}/_count")["count"])

    def search(self, query: str, size: int = 10) -> list[dict[str, Any]]:
        body = {"id": self.name, "params": {"query": query, "size": size}}
        path = f"/{self.name}/_search/template"
        reply = self.request("POST", path, json.dumps(body).encode())
        return list(reply["hits"]["hits"])
