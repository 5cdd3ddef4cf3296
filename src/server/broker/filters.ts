/** Whether `filter` matches a topic. Given another filter, it says whether that one's topics all match. */
export function matches(filter: string, topic: string): boolean {
  if (filter === topic) return true;
  // Wildcards do not match a broker's own topics, which start with $.
  if (topic.startsWith('$') && !filter.startsWith('$')) return false;
  const levels = topic.split('/');
  const wanted = filter.split('/');
  for (const [i, level] of wanted.entries()) {
    if (level === '#') return true;
    if (level === '+' ? (levels[i] ?? '#') === '#' : level !== levels[i]) return false;
  }
  return wanted.length === levels.length;
}

/** Whether `wide` takes every topic that `narrow` does. */
export function covers(wide: readonly string[], narrow: readonly string[]): boolean {
  return narrow.every((other) => other.startsWith('$SYS/') || wide.some((filter) => matches(filter, other)));
}

export const areEquivalent = (a: readonly string[], b: readonly string[]): boolean =>
  covers(a, b) && covers(b, a);

/** The QoS of each filter. */
export type Subscriptions = Map<string, number>;

/** The highest QoS among the subscriptions that match, or -1 if none does. */
export function qosFor(subscriptions: Subscriptions, topic: string): number {
  let highest = -1;
  for (const [filter, qos] of subscriptions) if (qos > highest && matches(filter, topic)) highest = qos;
  return highest;
}
