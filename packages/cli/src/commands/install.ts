import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { shellQuote } from "@fabro/protocol";
import { createHome, type Home, locateHome } from "@fabro/system";
import { refuseNamedServer } from "../connection/connect.ts";
import { serviceFile } from "../connection/service-file.ts";
import { type GlobalOptions, printEither } from "../output.ts";
import { selfCommand } from "../self.ts";

interface Service {
  path: string;
  text: string;
  enable: string;
}

/** `fabro supervisor` exits 0 if one is already running, so neither systemd nor launchd restarts it in a loop. */
function systemdUnit(command: readonly string[], env: Record<string, string>): Service {
  // See systemd.service(5): % starts a specifier everywhere, and $ a variable in a command.
  const quoted = (word: string): string => JSON.stringify(word).replaceAll("%", "%%");
  const lines = [
    ...["[Unit]", "Description=fabro supervisor", "", "[Service]"],
    `ExecStart=${command.map((word) => quoted(word).replaceAll("$", () => "$$")).join(" ")}`,
    ...Object.entries(env).map(([name, value]) => `Environment=${quoted(`${name}=${value}`)}`),
    // Send SIGTERM only to the supervisor: a stage's command that received it would be recorded as failed.
    ...["KillMode=mixed", "Restart=on-failure", "", "[Install]", "WantedBy=default.target", ""],
  ];
  const path = serviceFile();
  return {
    path,
    text: lines.join("\n"),
    enable: "systemctl --user daemon-reload && systemctl --user enable --now fabro && loginctl enable-linger",
  };
}

function launchdAgent(command: readonly string[], env: Record<string, string>, home: Home): Service {
  const string = (text: string): string => `<string>${text.replaceAll("&", "&amp;").replaceAll("<", "&lt;")}</string>`;
  const variables = Object.entries(env).map(([name, value]) => `<key>${name}</key>${string(value)}`);
  const text = `<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0"><dict>
  <key>Label</key>${string("fabro.supervisor")}
  <key>ProgramArguments</key><array>${command.map(string).join("")}</array>
  <key>EnvironmentVariables</key><dict>${variables.join("")}</dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>StandardErrorPath</key>${string(home.log)}
</dict></plist>
`;
  const path = serviceFile();
  return { path, text, enable: `launchctl bootstrap gui/$(id -u) ${shellQuote(path)}` };
}

export async function install(options: GlobalOptions): Promise<void> {
  refuseNamedServer("server install");
  const home = locateHome(process.env);
  createHome(home);
  const write = process.platform === "darwin" ? launchdAgent : systemdUnit;
  const { path, text, enable } = write(
    [...selfCommand(), "supervisor"],
    { FABRO_HOME: home.root, PATH: process.env.PATH ?? "" },
    home,
  );
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
  printEither(options, { path, enable }, `Wrote ${path}\nTo turn it on:\n  ${enable}`);
}
