#!/usr/bin/env bash
# Prints the keyphrase tables of docs/results.md.
# Usage: experiments/keyphrases.sh KEYPHRASES_DIR [MODEL OPTIONS...]
set -euo pipefail
data=$1
shift
model=("$@")
kpindex=${KPINDEX:-target/release/kpindex}
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# row GOLD [EXPAND OPTIONS...]: F1@5 and F1@M, of present and then of absent phrases.
row() {
  local gold=$1
  shift
  "$kpindex" expand "$gold" --output "$scratch/predicted.jsonl" "${model[@]}" "$@" 2>"$scratch/log" ||
    { cat "$scratch/log" >&2; exit 1; }
  "$kpindex" score --gold "$gold" "$scratch/predicted.jsonl" |
    awk -F'|' -v name="$(basename "$gold" .jsonl.gz) $*" \
      'NR == 3 || NR == 4 { figures = figures $4 "|" $5 "|" } END { print "| " name " |" figures }'
}

echo '| Data and options | Present F1@5 | Present F1@M | Absent F1@5 | Absent F1@M |'
echo '|---|--:|--:|--:|--:|'
row "$data/acm.test.jsonl.gz"
for set in inspec nus semeval; do
  row "$data/$set.test.jsonl.gz"
  for decoding in bank paper; do
    row "$data/$set.test.jsonl.gz" --decoding "$decoding" --keywords 3 --read 1
  done
done

# The ablations use the first 500 validation documents.
gzip -dc "$data/acm.valid.jsonl.gz" | sed -n 1,500p >"$scratch/valid"
for keywords in 1 2 3 4 6; do
  row "$scratch/valid" --decoding bank --keywords "$keywords" --read 1
done
row "$scratch/valid" --decoding bank --keywords 3 --read 1 --gold-keywords
row "$scratch/valid" --decoding paper --keywords 3 --read 1
row "$scratch/valid" --decoding paper --keywords 3 --read 1 --gold-keywords
