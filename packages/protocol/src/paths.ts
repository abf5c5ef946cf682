/** Whether a relative path stays below its directory and out of `.git`, as any file system may spell that. */
export function isPlainPath(path: string): boolean {
  return path
    .replace(/\p{Cf}/gu, "")
    .split("/")
    .every((name) => !/^(?:|\.|\.\.|\.git)$|\0/i.test(name));
}
