// `JSON.parse` would round a user's 64-bit integers and reorder the keys of a map. So the `value` of
// an AnyValue is never parsed: it stays the text that the server wrote, and is only laid out.
import { fromHex, isUtf8, toHex } from "./bytes";

const token = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]:,]|[^\s"{}[\]:,]+/g;

export const tokensOf = (json: string): string[] => json.match(token) ?? [];

const depthChange = (token: string) =>
  token === "{" || token === "[" ? 1 : token === "}" || token === "]" ? -1 : 0;

export function parseAnswer(json: string): unknown {
  const tokens = tokensOf(json);
  const out: string[] = [];
  for (let at = 0; at < tokens.length;) {
    const next = (ahead: number) => tokens[at + ahead] ?? "";
    if (next(0) === "{" && next(1) === '"hex"' && next(4) === "}") {
      out.push(JSON.stringify(fromHex(next(3).slice(1, -1))));
      at += 5;
    } else if (next(0) === "{" && next(1) === '"type"' && next(5) === '"value"') {
      out.push(`{"type":${next(3)},"json":`);
      const first = (at += 7);
      let depth = 0;
      do depth += depthChange(tokens[at++] ?? "}");
      while (depth > 0);
      out.push(JSON.stringify(tokens.slice(first, at).join("")));
    } else {
      out.push(next(0));
      at += 1;
    }
  }
  return JSON.parse(out.join(""));
}

export function requestBody(request: object): string {
  return JSON.stringify(request, (_, value: unknown) =>
    typeof value === "string" && !isUtf8(value) ? { hex: toHex(value) } : value,
  );
}

/** The tokens, with white space between them: on one line, or indented on many. */
export function layOut(json: string, oneLine = false): string[] {
  const tokens = tokensOf(json);
  const out: string[] = [];
  let depth = 0;
  const lineBreak = () => (oneLine ? " " : `\n${"  ".repeat(Math.min(depth, 40))}`);
  tokens.forEach((each, at) => {
    const change = depthChange(each);
    const opened = depthChange(tokens[at - 1] ?? "") > 0;
    if (change < 0) depth -= 1;
    if (opened !== change < 0 || tokens[at - 1] === ",") out.push(lineBreak());
    if (change > 0) depth += 1;
    out.push(each === ":" ? ": " : each);
  });
  return out;
}
