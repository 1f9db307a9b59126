#!/bin/bash
# Counts the words of a text, kills the counter several times on the way, and checks the result
# against sort and uniq.
set -euo pipefail
export LC_ALL=C

if (($# < 1 || $# > 2)); then
  echo "usage: $0 BUILD_DIR [FILE]" >&2
  exit 2
fi
wordcount=$1/examples/wordcount/wordcount
if [[ ! -x $wordcount ]]; then
  echo "$wordcount is missing; build the project first" >&2
  exit 1
fi

work=$(mktemp -d "$1/demo.XXXXXX")
trap 'kill -KILL $(jobs -p) 2>/dev/null || true; rm -rf "$work"' EXIT

if (($# == 2)); then
  text=$2
  echo "Counting the words of $text."
else
  text=$work/text
  for _ in {1..20}; do cat /usr/share/common-licenses/*; done >"$text"
  echo "Counting the words of /usr/share/common-licenses, 20 times over ($(wc -c <"$text") bytes)."
fi
count=("$wordcount" --journal "$work/journal")

kills=0
mkfifo "$work/progress"
for target in 15 30 45 60 75 90; do
  "${count[@]}" --progress -- "$text" >/dev/null 2>"$work/progress" &
  pid=$!
  percent=100
  while IFS= read -r line; do
    if [[ $line =~ ^([0-9]+)%\ read$ ]]; then
      percent=${BASH_REMATCH[1]}
      if ((percent >= target)); then
        kill -KILL "$pid" 2>/dev/null || true
        break
      fi
    else
      printf '%s\n' "$line" >&2
    fi
  done <"$work/progress"
  status=0
  wait "$pid" 2>/dev/null || status=$?
  ((status == 0 || status == 137)) || exit "$status"
  ((status == 137 && percent < 100)) || break
  echo "  kill -9 at $percent%; starting it again"
  kills=$((kills + 1))
done
"${count[@]}" -- "$text" >"$work/counted"

tr -s ' \t\n\v\f\r' '\n' <"$text" | cut -b 1-255 | sed '/^$/d' | sort | uniq -c |
  sed 's/^ *//' >"$work/expected"

if [[ -s $work/counted ]]; then
  echo "The commonest words:"
  sort -k 1,1nr "$work/counted" | sed -n '1,5s/^/  /p' | tr -d '\000-\011\013-\037\177'
fi
if ! cmp "$work/expected" "$work/counted"; then
  echo "The counts DIFFER from those of sort | uniq -c." >&2
  exit 1
fi
echo "After $kills kills, all $(wc -l <"$work/counted") counts match sort | uniq -c."
((kills > 0)) || echo "(It finished before it could be killed; try a longer file.)"
