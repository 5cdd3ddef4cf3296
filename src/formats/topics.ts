// MQTT topic names and filters, by sections 4.7 and 4.8 of the MQTT 5 specification:
// - `+` matches one level, which may be empty. `#` matches its parent level and every level below it.
// - A filter that starts with a wildcard matches no topic that starts with `$`.
// - `$share/GROUP/FILTER` matches what FILTER matches, but each message goes to only one member of the group.
const MAX_TOPIC_BYTES = 65_535;
const [HASH, DOLLAR, PLUS] = Buffer.from('#$+');
const SHARE_PREFIX = /^\$share\/[^/]+\//;

/** Characters that make a broker close the connection. */
const UNSENDABLE = /[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]/u;

function textProblem(text: string): string | undefined {
  if (text === '') return 'is empty';
  if (UNSENDABLE.test(text)) return 'holds a control character or broken Unicode';
  if (text.length * 3 > MAX_TOPIC_BYTES && Buffer.byteLength(text) > MAX_TOPIC_BYTES) {
    return `is longer than ${MAX_TOPIC_BYTES} bytes`;
  }
  return undefined;
}

export function quoteTopic(topic: string): string {
  return JSON.stringify(topic.length > 120 ? `${topic.slice(0, 120)}…` : topic);
}

/** Why nothing can be published to `topic`, or `undefined` if it is valid. */
export function topicProblem(topic: string): string | undefined {
  if (typeof topic !== 'string') return `a topic must be a string, not ${typeof topic}`;
  const problem = textProblem(topic) ?? (/[+#]/.test(topic) ? 'holds a wildcard (+ or #)' : undefined);
  return problem && `the topic ${quoteTopic(topic)} ${problem}`;
}

/** Why `filter` cannot be subscribed to, or `undefined` if it is valid. */
export function filterProblem(filter: string): string | undefined {
  const misplaced = /[^/][+#]|\+[^/]|#./s.test(filter);
  const problem =
    textProblem(filter) ??
    (misplaced ? 'misplaces a wildcard: + and # each take a whole level, and # comes last' : undefined);
  return problem && `the filter ${quoteTopic(filter)} ${problem}`;
}

/** The `$share/GROUP/` that a filter starts with, or the empty string if it is not shared. */
export const sharePrefixOf = (filter: string): string => SHARE_PREFIX.exec(filter)?.[0] ?? '';

export const isShared = (filter: string): boolean => sharePrefixOf(filter) !== '';

export const withoutSharePrefix = (filter: string): string => filter.slice(sharePrefixOf(filter).length);

/** Whether `filter` matches `topic`. It runs for every message, so it scans in place and allocates nothing. */
export function matches(filter: string, topic: string): boolean {
  const start = filter.charCodeAt(0) === DOLLAR ? sharePrefixOf(filter).length : 0;
  if (topic.charCodeAt(0) === DOLLAR && filter.charCodeAt(start) !== DOLLAR) return false;
  let at = 0;
  for (let i = start; i < filter.length; i++) {
    const code = filter.charCodeAt(i);
    if (code === HASH) return true;
    if (code === PLUS) {
      // `covers` passes a filter as the topic, and one level does not cover a `#`.
      if (topic[at] === '#') return false;
      const slash = topic.indexOf('/', at);
      at = slash < 0 ? topic.length : slash;
    } else if (at === topic.length) return filter.startsWith('/#', i);
    else if (code !== topic.charCodeAt(at++)) return false;
  }
  return at === topic.length;
}

/** Whether a subscription to `wide` gets every message that a subscription to `narrow` would get. */
export const covers = (wide: string, narrow: string): boolean =>
  sharePrefixOf(wide) === sharePrefixOf(narrow) && matches(wide, withoutSharePrefix(narrow));

/** Whether some topic matches both filters. */
export function overlaps(first: string, second: string): boolean {
  const [a, b] = [withoutSharePrefix(first).split('/'), withoutSharePrefix(second).split('/')];
  if (a[0]!.startsWith('$') !== b[0]!.startsWith('$')) return false;
  for (let i = 0; i < Math.max(a.length, b.length); i++) {
    if (a[i] === '#' || b[i] === '#') return true;
    if (a[i] === undefined || b[i] === undefined) return false;
    if (a[i] !== b[i] && a[i] !== '+' && b[i] !== '+') return false;
  }
  return true;
}
