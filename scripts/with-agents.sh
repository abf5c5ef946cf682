#!/usr/bin/env bash
# Runs a command with the real agent programs at hand, in a network namespace that has only loopback.
# They are large, and no dependency of fabro, so they are installed outside the project.
set -euo pipefail

if [ "$(uname)" != Linux ]; then
  echo "The real agent programs are tested only on Linux, which has network namespaces. Going on without them." >&2
  exec "$@"
fi

pinned=(@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0 opencode-ai@1.19.5)
directory="${XDG_CACHE_HOME:-$HOME/.cache}/fabro-test-agents"
if [ "$(cat "$directory/pinned" 2>/dev/null)" != "${pinned[*]}" ]; then
  mkdir -p "$directory"
  npm install --prefix "$directory" --ignore-scripts --no-audit --no-fund "${pinned[@]}" >&2
  # These put the native binaries in place of their launchers.
  node "$directory/node_modules/opencode-ai/postinstall.mjs" >&2
  node "$directory/node_modules/@anthropic-ai/claude-code/install.cjs" >&2
  echo "${pinned[*]}" >"$directory/pinned"
fi

export FABRO_TEST_AGENTS="$directory/node_modules/.bin"
exec "$(dirname "$0")/in-namespace.sh" "$@"
