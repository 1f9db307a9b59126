import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { localTime } from "../format";

interface Props {
  label: string;
  /** Seconds since 1970, and then the values of each series. */
  data: uPlot.AlignedData;
  format: (value: number) => string;
  /** Its scale goes up to this at least, so that noise does not look like trouble. */
  floor: number;
  /** Its ticks are at powers of two. */
  binary?: boolean;
  /** Gets the index of the sample under the pointer. */
  onPoint: (index: number | undefined) => void;
}

const height = 116;
const powersOfTwo = Array.from({ length: 60 }, (_, power) => 2 ** power);

function options(box: HTMLElement, props: () => Props): uPlot.Options {
  // A canvas knows no CSS, so the theme's colours reach it as those of the box.
  const colour = (property: string) => () => getComputedStyle(box).getPropertyValue(property);
  const lines = [colour("border-top-color"), colour("border-bottom-color")];
  const axis = {
    stroke: colour("color"),
    font: "11px Inter, system-ui, sans-serif",
    ticks: { show: false },
  };
  return {
    width: box.clientWidth,
    height,
    padding: [8, 4, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { size: 6 }, sync: { key: "all" } },
    scales: { y: { range: (_plot, _least, most) => [0, Math.max(most * 1.15, props().floor)] } },
    axes: [
      {
        ...axis,
        size: 22,
        gap: 4,
        space: 80,
        grid: { show: false },
        values: (_plot, ticks, _axis, _space, step) =>
          ticks.map((tick) => localTime(tick * 1000).slice(11, step < 60 ? 19 : 16)),
      },
      {
        ...axis,
        size: props().binary ? 56 : 40,
        gap: 4,
        space: 26,
        grid: { stroke: colour("outline-color"), width: 1 },
        ...(props().binary ? { incrs: powersOfTwo } : {}),
        values: (_plot, ticks) => ticks.map(props().format),
      },
    ],
    series: [
      {},
      ...props()
        .data.slice(1)
        .map((_, at) => ({
          stroke: lines[at],
          fill: at === 0 ? colour("border-left-color") : undefined,
          width: 1.5,
          points: { show: false },
        })),
    ],
    hooks: { setCursor: [(plot) => props().onPoint(plot.cursor.idx ?? undefined)] },
  };
}

export function Plot(props: Props) {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>();
  const latest = useRef(props);
  latest.current = props;

  useLayoutEffect(() => {
    const element = box.current;
    if (!element) return undefined;
    const made = new uPlot(
      options(element, () => latest.current),
      latest.current.data,
      element,
    );
    plot.current = made;
    const redraw = () => made.redraw(false, true);
    const resizes = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height }));
    resizes.observe(element);
    const themes = new MutationObserver(redraw);
    themes.observe(document.documentElement, { attributeFilter: ["data-theme"] });
    const systemTheme = matchMedia("(prefers-color-scheme: dark)");
    systemTheme.addEventListener("change", redraw);
    return () => {
      resizes.disconnect();
      themes.disconnect();
      systemTheme.removeEventListener("change", redraw);
      made.destroy();
    };
  }, []);
  useLayoutEffect(() => plot.current?.setData(props.data), [props.data]);

  return <div ref={box} class="plot" role="img" aria-label={props.label} />;
}
