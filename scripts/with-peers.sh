#!/usr/bin/env bash
# Runs a command with pi at hand as well as the agent programs, in a network namespace that has only loopback.
set -euo pipefail

pinned=@earendil-works/pi-coding-agent@1.10.0
directory="${XDG_CACHE_HOME:-$HOME/.cache}/fabro-test-peers"
if [ "$(cat "$directory/pinned" 2>/dev/null)" != "$pinned" ]; then
  mkdir -p "$directory"
  npm install --prefix "$directory" --ignore-scripts --no-audit --no-fund --loglevel=error "$pinned" >&2
  echo "$pinned" >"$directory/pinned"
fi

if [ -z "${FABRO_BENCH_NODE-}" ]; then
  FABRO_BENCH_NODE="$directory/node/bin/node"
  if [ ! -x "$FABRO_BENCH_NODE" ]; then
    if ! command -v micromamba >/dev/null; then
      echo "pi needs Node 22.19 or newer. Name one in FABRO_BENCH_NODE, or install micromamba, which fetches it." >&2
      exit 1
    fi
    micromamba create -y -q -p "$directory/node" -c conda-forge nodejs=24 >&2
  fi
fi

export FABRO_BENCH_NODE FABRO_BENCH_PI="$directory/node_modules/${pinned%@*}"
exec "$(dirname "$0")/with-agents.sh" "$@"
