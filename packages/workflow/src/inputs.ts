/** Parses the value of `-I name=text`. It becomes a number or boolean only if it round-trips, so 1.10 stays text. */
export function typedInput(text: string): unknown {
  if (!/^(?:true|false|-?\d{1,15}(?:\.\d+)?)$/.test(text) || /^-?0\d/.test(text)) return text;
  const value: unknown = JSON.parse(text);
  return String(value) === text ? value : text;
}
