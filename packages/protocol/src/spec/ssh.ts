import { shellQuote } from "../text.ts";

/** A shell that ssh starts for one command reads none of the files in which version managers set the PATH. */
const FIND_NODE =
  'command -v node >/dev/null || for bin in /usr/local/bin /opt/homebrew/bin /usr/local/share/nvm/current/bin ~/.local/bin ~/.volta/bin ~/.nvm/versions/node/*/bin /opt/fabro; do if [ -x "$bin/node" ]; then PATH="$bin:$PATH"; fi; done; exec "$@"';

/** Runs the words that are added to it at `destination`. It never prompts, and it notices a dead connection. */
export function sshCommand(destination: string, flags: readonly string[] = []): string[] {
  const options = ["BatchMode=yes", "ConnectTimeout=30", "ServerAliveInterval=10", "RemoteCommand=none"];
  return [
    "ssh",
    "-T",
    ...options.flatMap((option) => ["-o", option]),
    ...flags,
    "--",
    destination,
    `sh -c ${shellQuote(FIND_NODE)} sh`,
  ];
}
