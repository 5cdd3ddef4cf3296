// What the page's charts share: time on the x axis, the page's font and colours, and the size of their container.
import type uPlot from 'uplot';

/** Reads a CSS variable at each drawing, so that a chart follows the light or dark theme. */
export const colour = (name: string) => () => getComputedStyle(document.body).getPropertyValue(name);

const sizeOf = ({ clientWidth, clientHeight }: HTMLElement) => ({ width: clientWidth, height: clientHeight });

export function baseOptions(container: HTMLElement, time: uPlot.Axis, value: uPlot.Axis) {
  const font = `11px ${getComputedStyle(document.body).fontFamily}`;
  const axis = { font, stroke: colour('--faint'), ticks: { show: false } };
  return {
    ...sizeOf(container),
    ms: 1,
    legend: { show: false },
    axes: [
      { ...axis, size: 26, grid: { show: false }, ...time },
      { ...axis, space: 32, grid: { stroke: colour('--line'), width: 1 }, ...value },
    ],
  } satisfies Partial<uPlot.Options>;
}

/** A line that also has dots while it has few values, since a lone value draws no line. */
export function lineSeries(
  colourName: string,
  { width, dotSize, maxDots }: Record<'width' | 'dotSize' | 'maxDots', number>,
): uPlot.Series {
  const stroke = colour(colourName);
  const show = ({ data }: uPlot, line: number): boolean =>
    (data[line] as unknown[]).filter(Number.isFinite).length <= maxDots;
  return { stroke, width, points: { show, size: dotSize, width: 0, fill: stroke } };
}

export function followSize(container: HTMLElement, chart: () => uPlot | undefined): void {
  new ResizeObserver(() => container.clientWidth > 0 && chart()?.setSize(sizeOf(container))).observe(
    container,
  );
}
