// Users' text. What is invisible, or would reorder the text around it, is shown as an escape.
import { useState } from "preact/hooks";
import { count } from "../format";

const hidden = /([\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}])/u;

function escaped(character: string): string {
  const code = character.codePointAt(0) ?? 0;
  if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff)) {
    return (
      { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[character] ??
      `\\x${(code & 0xff).toString(16).padStart(2, "0")}`
    );
  }
  return `\\u{${code.toString(16)}}`;
}

/** It never splits a surrogate pair. */
const cut = (text: string, limit: number) =>
  text.length <= limit ? text : `${text.slice(0, limit).replace(/[\ud800-\udbff]$/, "")}…`;

/** For a title or a label, which cannot have elements. */
export const plain = (text: string, limit = 120) =>
  cut(text, limit)
    .split(hidden)
    .map((part, at) => (at % 2 ? escaped(part) : part))
    .join("");

export function visible(text: string, keepLines = false) {
  return text
    .split(hidden)
    .map((part, at) =>
      at % 2 === 0 || (keepLines && "\n\t".includes(part)) ? (
        part
      ) : (
        <span class="escape">{escaped(part)}</span>
      ),
    );
}

/** An id or a name, on one line. */
export function Name({ of, limit = 80 }: { of: string; limit?: number }) {
  return (
    <bdi class="text" title={of.length > limit ? plain(of, 1000) : undefined}>
      {visible(cut(of, limit))}
    </bdi>
  );
}

/** A reason or a body, of any length. */
export function Prose({ of, limit = 240 }: { of: string; limit?: number }) {
  const [whole, setWhole] = useState(false);
  const short = cut(of, limit).replace(/^((?:[^\n]*\n){5}[^\n]*)\n[^]+/, "$1…");
  return (
    <>
      <bdi class="text">{visible(whole ? of : short, true)}</bdi>
      {short !== of && (
        <button type="button" class="link more" onClick={() => setWhole(!whole)}>
          {whole ? "Show less" : `Show all ${count(of.length)} characters`}
        </button>
      )}
    </>
  );
}
