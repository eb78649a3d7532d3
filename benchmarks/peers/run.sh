#!/usr/bin/env bash
# Times kpindex beside its neural peers; the arguments go to side_by_side.py.
# The peers are installed once, into $PEERS or else target/model-peers.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
target=${CARGO_TARGET_DIR:-$here/../../target}
peers=${PEERS:-$target/model-peers}

[ -d "$peers" ] || python3 -m venv "$peers"
"$peers/bin/pip" install --quiet --disable-pip-version-check -r "$here/requirements.txt"
cargo build --release --manifest-path "$here/../../Cargo.toml"
exec "$peers/bin/python" "$here/side_by_side.py" --kpindex "$target/release/kpindex" "$@"
