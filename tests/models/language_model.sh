#!/usr/bin/env bash
# language_model.sh PROGRAM: runs the built examples/language_model on the tiny checkpoints, with no Python or download.
set -euo pipefail
program=$1
decoders=$(dirname "${BASH_SOURCE[0]}")/../reference/decoders
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "$name: $*" >&2
  exit 1
}

# expect_tokens END_TOKENS MOST [TOKEN...]
expect_tokens() {
  local written
  echo "{\"eos_token_id\": $1}" > "$model/generation_config.json"
  written=$("$program" --model "$model" --tokens "$2" --threads 2 --ids "${prompt[@]}" | xargs)
  [[ $written == "${*:3}" ]] || fail "expected the tokens '${*:3}', got '$written'"
}

# expect_error WORDS [ARG...]
expect_error() {
  local message status=0
  message=$("$program" --model "$model" "${@:2}" 2>&1) || status=$?
  [[ $status == 1 && $message == *"$1"* ]] || fail "expected an error with '$1', got status $status and '$message'"
}

for name in llama gpt2; do
  model=$scratch/$name
  cp -R "$decoders/$name" "$model"
  { read -ra prompt && read -ra greedy; } < "$model/tokens.txt"
  expect_tokens null "${#greedy[@]}" "${greedy[@]}"
  expect_tokens null 1 "${greedy[0]}"

  # The text ends before the first token that differs from its first.
  for ((end = 1; greedy[end] == greedy[0]; ++end)); do :; done
  expect_tokens "${greedy[end]}" 24 "${greedy[@]:0:end}"
  expect_tokens "[${greedy[end]}, ${greedy[0]}]" 24

  expect_error "in the vocabulary" --ids 67
  head -c 10000 "$decoders/$name/model.safetensors" > "$model/model.safetensors"
  expect_error truncated --ids 1
done
