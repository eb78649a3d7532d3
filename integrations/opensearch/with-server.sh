#!/usr/bin/env bash
# Runs a command beside a new, empty OpenSearch on a free loopback port, and stops that afterwards.
# The command finds the address in OPENSEARCH_URL.
#
# micromamba installs conda-forge's OpenSearch, of OPENSEARCH_VERSION, into a temporary folder.
# To keep it for the next run, name a folder in OPENSEARCH_PREFIX.
set -euo pipefail
[ $# -gt 0 ] || { echo "usage: $0 COMMAND..." >&2; exit 2; }

work=$(mktemp -d)
server=
stop() {
  # Its data is thrown away, so there is nothing to wait for.
  [ -z "$server" ] || { kill -KILL "$server"; wait "$server"; } 2>/dev/null || true
  rm -rf "$work"
}
trap stop EXIT

prefix=$(realpath -m "${OPENSEARCH_PREFIX:-$work/programs}")
home=$prefix/libexec/opensearch
packages=("opensearch=${OPENSEARCH_VERSION:-3.5.0}")
# Version 2 needs the security manager, which later Javas lack.
[[ ${packages[0]} != opensearch=2* ]] || packages+=(openjdk=21)
[ -d "$home" ] || micromamba create --yes --quiet --prefix "$prefix" \
  --override-channels --channel conda-forge "${packages[@]}"
mkdir -p "$home/plugins" "$work"/node/{logs,tmp}

cp -r "$home/config" "$work/node/config"
# Garbage collection would be logged into the program's own folder.
sed -i '/logs\/gc.log/d' "$work/node/config/jvm.options"
cat >"$work/node/config/opensearch.yml" <<EOF
network.host: 127.0.0.1
http.port: 0
transport.port: 0
node.portsfile: true
discovery.type: single-node
cluster.routing.allocation.disk.threshold_enabled: false
path.data: $work/node/data
path.logs: $work/node/logs
EOF

as_user=()
if [ "$(id -u)" = 0 ]; then
  # OpenSearch must not run as root.
  chmod a+x "$work"
  chown -R nobody "$work/node"
  as_user=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi
(
  cd "$work/node"
  export OPENSEARCH_JAVA_HOME=$prefix/lib/jvm OPENSEARCH_PATH_CONF=$PWD/config OPENSEARCH_TMPDIR=$PWD/tmp
  exec "${as_user[@]}" "$home/bin/opensearch"
) >"$work/server.log" 2>&1 &
server=$!

until grep -qs '] started$' "$work/server.log"; do
  if ! kill -0 "$server" 2>/dev/null || [ "$SECONDS" -gt 900 ]; then
    tail -n 30 "$work/server.log" >&2
    echo "OpenSearch did not start" >&2
    exit 1
  fi
  sleep 1
done
OPENSEARCH_URL=http://$(head -n 1 "$work/node/logs/http.ports") "$@"
