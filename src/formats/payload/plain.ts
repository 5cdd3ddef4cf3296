// Plain JSON: each leaf is a reading, named by its path.
import { checkCount, checkLength } from '../limits.js';
import { readTime, timeKeyRank, type TimeFrame } from '../time.js';
import { isObject, numberOrText, type JsonObject, type PayloadReading } from '../values.js';
import type { OrderedJson } from './json.js';
import { isTimeField } from './named-time.js';

/** What an operator needs beyond the rules that `freshet parse` shows. */
export interface PlainRules {
  /** Values outside every object that has a time take the first such time, and not that of arrival. */
  timesEnvelope?: boolean;
  /** The names of values that stay text, since `1.10` and `1.1` are different ids. */
  idFields?: readonly string[];
  /** A named `null` is a reading too, which only a row can hold. */
  keepNulls?: boolean;
}

/** One list of readings for each object of a batch, and otherwise a single list. */
export function readPlain(
  { value: root, nameOf }: OrderedJson,
  frame: TimeFrame,
  { timesEnvelope, idFields, keepNulls }: PlainRules = {},
): PayloadReading[][] {
  let count = 0;

  function findTime(object: JsonObject): { key: string; time: number } | undefined {
    let best: { key: string; time: number; rank: number } | undefined;
    for (const key in object) {
      const rank = timeKeyRank(nameOf(key));
      if (rank === 0 || (best && best.rank <= rank)) continue;
      const time = readTime(object[key], frame);
      if (time !== undefined) best = { key, time, rank };
    }
    return best;
  }

  function visit(node: unknown, path: string | undefined, time: number | undefined, out: PayloadReading[]) {
    if (typeof node !== 'object' || (node === null && keepNulls && path !== undefined)) {
      const mayBeNumber =
        typeof node === 'string' && !idFields?.includes(path ?? '') && !isTimeField(path ?? '', frame);
      const value = mayBeNumber ? numberOrText(node) : (node as PayloadReading['value']);
      // A number such as 1e999 is `inf` by another name.
      if (value === Infinity || value === -Infinity) return;
      checkCount(++count);
      out.push({ name: checkLength(path ?? '', 'name'), value, time: time ?? frame.now });
      return;
    }
    const prefix = path === undefined ? '' : `${path}.`;
    if (Array.isArray(node)) {
      node.forEach((item, index) => visit(item, prefix + index, time, out));
    } else if (isObject(node)) {
      const own = time === undefined && frame.timeField === undefined ? findTime(node) : undefined;
      for (const key in node) {
        if (key !== own?.key) visit(node[key], prefix + nameOf(key), time ?? own?.time, out);
      }
    }
  }

  const parts: unknown[] = Array.isArray(root) && root.every(isObject) ? root : [root];
  checkCount(parts.length);
  return parts.map((part) => {
    const readings: PayloadReading[] = [];
    visit(part, undefined, undefined, readings);
    const timed = timesEnvelope && readings.find(({ time }) => time !== frame.now);
    if (timed) for (const reading of readings) if (reading.time === frame.now) reading.time = timed.time;
    return readings;
  });
}
