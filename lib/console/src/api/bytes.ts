// An id, a key or a body may be any bytes. So that the rest of the console can use plain strings, a
// byte that is not part of UTF-8 becomes the lone surrogate U+DC00 plus that byte, which no real
// text has, and turns back into the byte on its way to the server.

const strayByte = /([\udc80-\udcff])/u;
const utf8Sequence =
  /[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xed[\x80-\x9f])[\x80-\xbf]|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2}|[\x80-\xff]/g;
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const encoder = new TextEncoder();

const byteOf = (digits: string) => String.fromCharCode(parseInt(digits, 16));
const digitsOf = (byte: number) => byte.toString(16).padStart(2, "0");

/** `binary` has one character for each byte. */
function decode(binary: string): string {
  return binary.replace(utf8Sequence, (bytes) =>
    bytes.length === 1
      ? String.fromCharCode(0xdc00 + bytes.charCodeAt(0))
      : decoder.decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0))),
  );
}

function encode(text: string): number[] {
  return text
    .split(strayByte)
    .flatMap((part, index) =>
      index % 2 ? part.charCodeAt(0) - 0xdc00 : [...encoder.encode(part)],
    );
}

export const isUtf8 = (text: string) => !strayByte.test(text);
export const fromHex = (hex: string) => decode(hex.replace(/../g, byteOf));
export const toHex = (text: string) => encode(text).map(digitsOf).join("");

export function percentEncode(text: string): string {
  return text.replace(/[^\w.~-]+/g, (run) => toHex(run).toUpperCase().replace(/../g, "%$&"));
}

export function percentDecode(text: string): string {
  return text.replace(/(?:%[0-9a-f]{2})+/gi, (run) => fromHex(run.replaceAll("%", "")));
}

export type Query = Readonly<Record<string, string | number | undefined>>;

/** With its "?", and without the empty values. */
export function queryString(query: Query): string {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    value === undefined || value === "" ? [] : `${name}=${percentEncode(String(value))}`,
  );
  return pairs.length ? `?${pairs.join("&")}` : "";
}
