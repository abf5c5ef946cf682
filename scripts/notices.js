// Makes the license notices for the third-party code in the bundles.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const read = (...path) => readFileSync(join(...path), "utf8").trim();

function noticeFor(directory) {
  const { name, version, license, repository, homepage } = JSON.parse(read(directory, "package.json"));
  if (typeof license !== "string") throw new Error(`${name} is bundled, and its package.json names no license.`);
  const files = readdirSync(directory).filter((file) => /^(?:licen[cs]e|notice|copying)/i.test(file));
  const about = `${name} ${version}\nLicense: ${license}\nSource: ${repository?.url ?? repository ?? homepage}`;
  return [about, ...files.map((file) => read(directory, file))].join("\n\n");
}

/** Viz.js holds these two as WebAssembly. Its build record names the source archive of each. */
function noticesInsideViz(root) {
  const record = read(root, "node_modules/@viz-js/viz/lib/provenance.json");
  const licenses = { Graphviz: "Eclipse Public License", Expat: "MIT" };
  return Object.entries(licenses).map(([name, license]) => {
    const [source, version] = new RegExp(`https://[^"\\s]+/${name}-([\\d.]+)\\.tar\\.gz`, "i").exec(record);
    return `${name} ${version}, compiled into @viz-js/viz\nLicense: ${license}. The source archive has its text.\nSource: ${source}`;
  });
}

/** `inputs` are the paths, from `root`, of every file that was bundled. */
export function noticesFor(root, inputs) {
  const packages = new Set(inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []));
  const notices = [...[...packages].map((path) => noticeFor(join(root, path))), ...noticesInsideViz(root)];
  const sorted = [...new Set(notices)].sort((a, b) => a.localeCompare(b, "en"));
  return `${["fabro includes the software below.", ...sorted].join(`\n\n${"=".repeat(80)}\n\n`)}\n`;
}
