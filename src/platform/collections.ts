/** The value under `key`, which is created if the map has none. */
export function ensure<K, V>(map: Map<K, V>, key: K, create: () => NoInfer<V>): V {
  if (!map.has(key)) map.set(key, create());
  return map.get(key)!;
}

export const sum = <T>(items: readonly T[], of: (item: T) => number): number =>
  items.reduce((total, item) => total + of(item), 0);
