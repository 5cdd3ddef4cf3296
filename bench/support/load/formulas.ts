// RIoTBench's statistics, written plainly and apart from the operators, to check the operators' results and to compare their speed.

/** Each of these gives a function that takes one series' values in turn. */
export type Statistic = (value: number) => number | undefined;

/** Without `estimate`, it starts from the first value. */
export function kalmanFilter(estimate?: number): (value: number) => number {
  let variance = 30;
  return (value) => {
    estimate ??= value;
    variance += 0.125;
    const gain = variance / (variance + 0.32);
    variance *= 1 - gain;
    return (estimate += gain * (value - estimate));
  };
}

export function blockMean(size = 5): Statistic {
  let [sum, count] = [0, 0];
  return (value) => {
    sum = count % size === 0 ? value : sum + value;
    return ++count % size === 0 ? sum / size : undefined;
  };
}

/** The next step of a least-squares line through the last values, once the window has filled and moved. */
export function lineForecast(size = 10): Statistic {
  const window: number[] = [];
  return (value) => {
    if (window.push(value) <= size) return undefined;
    window.shift();
    return window.reduce((sum, y, x) => sum + (y * (6 * x - 2 * size + 2)) / (size * (size - 1)), 0);
  };
}

/** Keeps one of whatever `create` makes for each key. */
export function perKey<T>(create: () => T): (key: string) => T {
  const made = new Map<string, T>();
  return (key) => made.get(key) ?? made.set(key, create()).get(key)!;
}
