import { useMemo, useState } from "preact/hooks";
import { layOut } from "../api/json";
import type { AnyValue, Omitted } from "../api/types";
import { bytes, sentence } from "../format";
import { Name, Prose, visible } from "./Text";

/** More tokens than this are slow to colour. */
const maxColoured = 5000;

function coloured(tokens: string[]) {
  if (tokens.length > maxColoured) return visible(tokens.join(""), true);
  return tokens.map((token, at) => {
    if (token.startsWith('"'))
      return (
        <bdi class={tokens[at + 1] === ": " ? "json-key" : "json-string"}>{visible(token)}</bdi>
      );
    return /^[\w-]/.test(token) ? <span class="json-literal">{token}</span> : token;
  });
}

/** The first `limit` characters. */
function start(tokens: string[], limit: number): string[] {
  const kept: string[] = [];
  for (const token of tokens) {
    if (token.length > limit)
      return [...kept, token.slice(0, limit).replace(/[\ud800-\udbff]$/, ""), "…"];
    kept.push(token);
    limit -= token.length;
  }
  return tokens;
}

function Json({ json, compact }: { json: string; compact: boolean }) {
  const [whole, setWhole] = useState(false);
  const { content, isCut } = useMemo(() => {
    const tokens = layOut(json, compact && !whole);
    const shown = whole ? tokens : start(tokens, compact ? 160 : 1200);
    return { content: coloured(shown), isCut: shown !== tokens };
  }, [json, compact, whole]);
  return (
    <>
      <code class="json">{content}</code>
      {(isCut || whole) && (
        <button type="button" class="link more" onClick={() => setWhole(!whole)}>
          {whole ? "Show less" : "Show all"}
        </button>
      )}
    </>
  );
}

/** A user's value with its type: as a block, or `compact` for a row of a table. */
export function Value({ of, compact = false }: { of: AnyValue | null; compact?: boolean }) {
  if (!of) return <span class="muted">None</span>;
  const omitted = of.type === "perdure.omitted" ? (JSON.parse(of.json) as Omitted) : undefined;
  return (
    <div class={compact ? "value compact" : "value"}>
      <span class="value-type">
        <Name of={omitted?.type ?? of.type} />
      </span>{" "}
      {omitted ? (
        <span class="muted">
          Not shown{omitted.bytes > 0 && ` (${bytes(omitted.bytes)})`}.{" "}
          {typeof omitted.why === "string" && <Prose of={sentence(omitted.why)} />}
        </span>
      ) : (
        <Json json={of.json} compact={compact} />
      )}
    </div>
  );
}
