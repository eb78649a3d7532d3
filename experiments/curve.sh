#!/usr/bin/env bash
# Prints the table of speed against quality in docs/speed.md. It uses no test split.
# Usage: experiments/curve.sh DATA_DIR
set -euo pipefail
valid=$1/keyphrases/acm.valid.jsonl.gz
scifact=$1/retrieval/scifact
kpindex=${KPINDEX:-target/release/kpindex}
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
TIMEFORMAT='%U %S'

echo '| --read | Processor ms an ACM abstract | Present F1@5 | Absent F1@5 | SciFact gain | 95% interval |'
echo '|--:|--:|--:|--:|--:|--:|'
for share in 0.15 0.25 0.36 1; do
  seconds=$({ time "$kpindex" expand "$valid" --read $share --output "$scratch/phrases" 2>/dev/null; } 2>&1)
  cost=$(awk -v documents="$(wc -l <"$scratch/phrases")" '{ printf "%.1f", 1000 * ($1 + $2) / documents }' <<<"$seconds")
  f1=$("$kpindex" score --gold "$valid" "$scratch/phrases" | awk -F'|' 'NR == 3 || NR == 4 { printf "%s|", $4 }')
  "$kpindex" build "$scifact/corpus.jsonl.gz" --read $share --index "$scratch/index" 2>/dev/null
  for weight in 0 1; do
    "$kpindex" search --index "$scratch/index" --topics "$scifact/queries.jsonl" --hits 10 \
      --expansion-weight $weight --output "$scratch/$weight.run" 2>/dev/null
  done
  gain=$("$kpindex" eval --qrels "$scifact/qrels/train.tsv" "$scratch"/{0,1}.run --metric ndcg_cut.10 2>/dev/null |
    awk -F'|' '$2 ~ /1.run/ { print $4 "|" $5 "|" }')
  echo "| $share | $cost |$f1$gain"
done
