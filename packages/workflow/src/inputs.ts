/** The value of `-I name=text`. It is a number or a flag only if that prints as it was typed, so 1.10 and 007 stay text. */
export function typedInput(text: string): unknown {
  if (!/^(?:true|false|-?\d{1,15}(?:\.\d+)?)$/.test(text) || /^-?0\d/.test(text)) return text;
  const value: unknown = JSON.parse(text);
  return String(value) === text ? value : text;
}
