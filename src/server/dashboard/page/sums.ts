export function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function meanOf(items: [value: number, weight: number][]): number {
  const total = sum(items.map(([, weight]) => weight));
  return sum(items.map(([value, weight]) => value * (total > 0 ? weight / total : 1 / items.length)));
}

/** In order of first appearance. A key is the JSON of what `keyOf` gives. */
export function groups<T>(items: T[], keyOf: (item: T) => string[]): [key: string, members: [T, ...T[]]][] {
  const found = new Map<string, [T, ...T[]]>();
  for (const item of items) {
    const key = JSON.stringify(keyOf(item));
    if (found.has(key)) found.get(key)!.push(item);
    else found.set(key, [item]);
  }
  return [...found];
}
