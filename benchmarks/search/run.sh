#!/usr/bin/env bash
# Times kpindex beside Anserini, bm25s and PISA; the arguments go to compare.py.
# The peers are installed once, into $PEERS or else target/search-peers. Anserini needs a JDK.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
target=${CARGO_TARGET_DIR:-$here/../../target}
peers=${PEERS:-$target/search-peers}

[ -d "$peers" ] || python3 -m venv "$peers"
pip=("$peers/bin/pip" install --quiet --disable-pip-version-check --no-warn-conflicts)
"${pip[@]}" -r "$here/requirements.txt"
# Only its jar is used.
"${pip[@]}" --no-deps pyserini==0.25.0
cargo build --release --manifest-path "$here/../../Cargo.toml" --example search-timer
exec "$peers/bin/python" "$here/compare.py" --timer "$target/release/examples/search-timer" "$@"
