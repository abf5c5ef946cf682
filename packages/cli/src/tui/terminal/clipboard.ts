// A terminal pastes only text, so an image has to be fetched from the desktop's clipboard by another program.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { codeOf, MAX_IMAGE_FILE_BYTES } from "@fabro/protocol";

const MAX_WAIT_MS = 10_000;
const TYPES = ["image/png", "image/jpeg", "image/webp", "image/gif"];

const FROM_WINDOWS = `Add-Type -AssemblyName System.Windows.Forms; $image = [Windows.Forms.Clipboard]::GetImage()
if ($image) { $png = New-Object IO.MemoryStream; $image.Save($png, 'Png'); [Convert]::ToBase64String($png.ToArray()) }`;

/** Empty if the program fails, as each does when the clipboard has nothing of that type. */
async function outputOf(program: string, ...args: string[]): Promise<Buffer> {
  // osascript prints two characters for a byte.
  const options = { encoding: "buffer", timeout: MAX_WAIT_MS, maxBuffer: 3 * MAX_IMAGE_FILE_BYTES } as const;
  try {
    return (await promisify(execFile)(program, args, options)).stdout;
  } catch (error) {
    if (codeOf(error) === "ENOENT") throw new Error(`Pasting an image needs ${program}, which is not installed.`);
    if (codeOf(error) === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER") throw new Error("The clipboard's image is too large.");
    return Buffer.alloc(0);
  }
}

async function byType(program: string, toList: string[], toRead: (type: string) => string[]): Promise<Buffer> {
  const offered = String(await outputOf(program, ...toList)).split(/\s+/);
  const type = TYPES.find((each) => offered.includes(each));
  return type ? outputOf(program, ...toRead(type)) : Buffer.alloc(0);
}

async function readClipboard({ WSL_DISTRO_NAME, WAYLAND_DISPLAY, DISPLAY }: NodeJS.ProcessEnv): Promise<Buffer> {
  if (process.platform === "darwin") {
    const printed = String(await outputOf("osascript", "-e", "the clipboard as «class PNGf»"));
    return Buffer.from(/PNGf([0-9A-F]+)/i.exec(printed)?.[1] ?? "", "hex");
  }
  // Under WSL, Wayland offers the Windows clipboard's image only as a BMP.
  if (WSL_DISTRO_NAME)
    return Buffer.from(
      String(await outputOf("powershell.exe", "-NoProfile", "-STA", "-Command", FROM_WINDOWS)),
      "base64",
    );
  if (WAYLAND_DISPLAY) return byType("wl-paste", ["--list-types"], (type) => ["--no-newline", "--type", type]);
  const xclip = (type: string): string[] => ["-selection", "clipboard", "-o", "-t", type];
  if (DISPLAY) return byType("xclip", xclip("TARGETS"), xclip);
  throw new Error("There is no clipboard here, as over ssh. Paste the image's full path instead.");
}

/** Rejects with a message for the user if there is none. */
export async function imageOnClipboard(): Promise<Buffer> {
  const bytes = await readClipboard(process.env);
  if (bytes.length === 0) throw new Error("The clipboard holds no PNG, JPEG, GIF or WebP image.");
  return bytes;
}
