const ring = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5";

const paths = {
  overview: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3",
  warning: "M8 2.2 1.6 13.4h12.8zM8 6.6v3M8 11.5v.1",
  workflows: "M2 3.5h6M5 8h6.5M9 12.5h5",
  clock: `${ring}M8 4.8V8l2.2 1.4`,
  actors: "M8 1.8 13.5 5v6L8 14.2 2.5 11V5zM2.7 5.1 8 8l5.3-2.9M8 8v6",
  queues: "M2.5 4v8M6 4v8M9.5 8H14M12 5.8 14.2 8 12 10.2",
  projections: "M2 3h12v10H2zM2 6.5h12M6.5 6.5V13",
  audit: "M3.5 2h9v12h-9zM6 5.5h4M6 8h4M6 10.5h2",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M10.4 10.4 14 14",
  check: `${ring}M5.4 8.2l1.8 1.8 3.4-3.8`,
  cross: `${ring}M6 6l4 4M10 6l-4 4`,
  pause: `${ring}M6.6 6v4M9.4 6v4`,
  play: `${ring}M6.8 5.8v4.4L10.3 8z`,
  minus: `${ring}M5.5 8h5`,
  info: `${ring}M8 7.5V11M8 5.1v.1`,
  more: "M3.2 8h.6M7.7 8h.6M12.2 8h.6",
  chevron: "M6 3.5 10.5 8 6 12.5",
  arrow: "M2.5 8h11M9.5 4l4 4-4 4",
  close: "M4 4l8 8M12 4l-8 8",
  system: "M2 3h12v8H2zM5.5 13.5h5",
  light:
    "M8 5.3a2.7 2.7 0 1 0 0 5.4 2.7 2.7 0 0 0 0-5.4M8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7",
  dark: "M13.5 9.6A5.8 5.8 0 0 1 6.4 2.5a5.8 5.8 0 1 0 7.1 7.1",
  leave: "M6.5 2.5H3v11h3.5M7 8h7M11.5 5.5 14 8l-2.5 2.5",
} as const;

export type IconName = keyof typeof paths;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={paths[name]} />
    </svg>
  );
}
