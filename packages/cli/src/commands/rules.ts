import { FabroError, plural } from "@fabro/protocol";
import { locateHome, rulesFilesOf } from "@fabro/system";
import { checkoutHere } from "../connection/connect.ts";
import { type GlobalOptions, printEither } from "../output.ts";

export async function rules(options: GlobalOptions & { remove?: number }): Promise<void> {
  const { project, user } = rulesFilesOf(checkoutHere(), locateHome(process.env).root);
  const files = project.path === user.path ? [user] : [project, user];
  const found = files.flatMap((file) => file.read().map((rule) => ({ file, rule })));
  const listed = found.map(({ file, rule }, at) => ({
    number: at + 1,
    text: rule.text,
    scope: file.scope,
    file: file.path,
  }));

  if (options.remove !== undefined) {
    const { file, rule } = found[options.remove - 1] ?? {};
    if (!file || !rule)
      throw new FabroError(
        "usage",
        `There is no rule ${options.remove}: fabro rules lists ${plural(found.length, "rule")}.`,
      );
    file.remove(rule);
    return printEither(options, listed[options.remove - 1], `Removed from ${file.path}: ${rule.text}`);
  }
  const sections = files.flatMap(({ path }) => {
    const lines = listed
      .filter(({ file }) => file === path)
      .map(({ number, text }) => `${String(number).padStart(3)}  ${text.replaceAll("\n", "\n     ")}`);
    return lines.length > 0 ? [path, ...lines].join("\n") : [];
  });
  printEither(
    options,
    listed,
    sections.join("\n\n") || 'There are no rules. To save one: fabro steer RUN --remember "text"',
  );
}
