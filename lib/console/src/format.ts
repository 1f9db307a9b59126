import type { Time } from "./api/types";

export const count = (value: number, more = false) =>
  value.toLocaleString("en") + (more ? "+" : "");

export const counted = (value: number, one: string, many = `${one}s`) =>
  `${count(value)} ${value === 1 ? one : many}`;

const threeDigits = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 3,
});

/** As 0.25, 12.5 or 1.2K. */
export const figure = (value: number) => threeDigits.format(value);

export function bytes(value: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.max(0, Math.floor(Math.log2(value) / 10));
  const scaled = value / 1024 ** power;
  return `${Number(scaled.toFixed(scaled < 100 ? 1 : 0))} ${units[power] ?? ""}`;
}

export function duration(milliseconds: number): string {
  if (milliseconds < 1) return "<1 ms";
  if (milliseconds < 1000) return `${Math.floor(milliseconds)} ms`;
  if (milliseconds < 10_000) return `${Math.floor(milliseconds / 100) / 10} s`;
  return roughly(milliseconds);
}

/** To the second at best, in no more than two units. */
export function roughly(milliseconds: number): string {
  const two = (large: number, unit: string, small: number, smallUnit: string) =>
    `${count(large)} ${unit}${small && large < 10 ? ` ${small} ${smallUnit}` : ""}`;
  const seconds = Math.floor(milliseconds / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${seconds} s`;
  if (hours === 0) return two(minutes, "min", seconds % 60, "s");
  if (hours < 24) return two(hours, "h", minutes % 60, "min");
  return two(Math.floor(hours / 24), "d", hours % 24, "h");
}

export const millisecondsOf = (time: Time) =>
  typeof time === "string" ? Date.parse(time) : Math.sign(time) * Infinity;

/** In the browser's zone, as "2030-01-31 18:00:00". */
export function localTime(milliseconds: number): string {
  const offset = new Date(milliseconds).getTimezoneOffset() * 60_000;
  return new Date(milliseconds - offset).toISOString().slice(0, 19).replace("T", " ");
}

/** "PartlyDone" as "Partly done". */
export const words = (name: string) =>
  name.replace(/(?<=.)[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);

/** The server's messages start in lower case and have no full stop. */
export const sentence = (text: string) =>
  text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/[^.?!]$/u, "$&.");
