import { homedir } from "node:os";
import { join } from "node:path";

/** Where `fabro server install` writes its systemd unit or launchd agent. */
export function serviceFile(): string {
  return process.platform === "darwin"
    ? join(homedir(), "Library", "LaunchAgents", "fabro.supervisor.plist")
    : join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "systemd", "user", "fabro.service");
}
