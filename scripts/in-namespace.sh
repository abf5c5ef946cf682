#!/usr/bin/env bash
# Runs a command in a network namespace that has only loopback.
set -euo pipefail

export FABRO_TEST_NAMESPACE=1 PATH="$PATH:/usr/sbin:/sbin"
namespace=(--net)
[ "$(id -u)" = 0 ] || namespace+=(--map-root-user)
exec unshare "${namespace[@]}" sh -c 'ip link set lo up && exec "$@"' sh "$@"
