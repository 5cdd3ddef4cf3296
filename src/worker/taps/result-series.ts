// The recent numbers in one sink's results, as a series for each key and measure.
import type { ResultLine, ResultLines, ResultQuery } from '../../protocol/taps.js';
import { NO_KEY } from '../../api/keys.js';
import { keyText } from '../../state/query/key-text.js';
import { patternOf } from './names.js';
import { detached, isRecord } from './values.js';

const MAX_KEYS = 32;
const MAX_SERIES = 512;
const MAX_POINTS = 120;
const MAX_NAME = 200;
/** Of a result that is a list. */
const MAX_ITEMS = 256;
/** A key that has had no result for this long makes room for another. */
const STALE_MS = 3_600_000;
const SWEEP_MS = 60_000;
/** These say which result it is, or when. They measure nothing. */
const NOT_MEASURES = new Set(['id', 'time', 'since', 'start', 'end', 'from', 'to']);
const LIKELY_MEASURES = ['mean', 'value'];

type Points = Omit<ResultLine, 'key'>;

/** Follows the first keys that it sees. A search makes it follow the keys that match. */
export class ResultSeries {
  /** By key, then by measure. */
  private readonly keys = new Map<string, Map<string, Points>>();
  private seriesCount = 0;
  private hasRefusedKeys = false;
  private sweptAt = -Infinity;
  /** The latest search, and the keys that do not match it. They make room for keys that do. */
  private wanted: { pattern: RegExp; spare: string[] } | undefined;

  add(result: unknown, key: string, time: number): void {
    if (!Array.isArray(result)) return this.addOne(result, key, time);
    for (const item of result.slice(-MAX_ITEMS)) this.addOne(item, key, time);
  }

  read({ measure: asked, search, limit }: Omit<ResultQuery, 'sink'>): ResultLines {
    const pattern = patternOf(search);
    const all = [...this.keys.keys()];
    if (search) this.wanted = { pattern, spare: all.filter((key) => !pattern.test(key)) };
    const matching = all.filter((key) => pattern.test(key)).sort();
    const measures = [...new Set(matching.flatMap((key) => [...this.keys.get(key)!.keys()]))];
    const measure = [asked, ...LIKELY_MEASURES].find((name) => measures.includes(name!)) ?? measures[0];
    const lines = matching.flatMap((key) => {
      const points = this.keys.get(key)!.get(measure!);
      return points ? { key, times: [...points.times], values: [...points.values] } : [];
    });
    const hasMoreKeys = lines.length > limit || (this.hasRefusedKeys && !search);
    return { measures, measure, lines: lines.slice(0, limit), hasMoreKeys };
  }

  private addOne(result: unknown, tupleKey: string, time: number): void {
    if (typeof result === 'number') return this.addOne({ value: result }, tupleKey, time);
    if (result instanceof Uint8Array) return this.addOne({ bytes: result }, tupleKey, time);
    if (!isRecord(result)) return;
    const { sensor, name, value } = result;
    // Readings are drawn by sensor whatever their key, since one line through several sensors would mean nothing.
    const isReading = typeof sensor === 'string' && typeof name === 'string';
    const given = isReading ? sensor : tupleKey === NO_KEY ? (result.key ?? sensor) : tupleKey;
    const key = typeof given === 'string' ? keyText(given).slice(0, MAX_NAME) : '';
    if (!this.keys.has(key) && !this.hasRoomFor(key, time)) return;

    if (typeof value === 'number')
      return this.addPoint(key, typeof name === 'string' ? name : 'value', value, time);
    const fields = isRecord(result.values) ? result.values : result;
    for (const measure of Object.keys(fields)) {
      const field = fields[measure];
      if (field instanceof Uint8Array) this.addPoint(key, measure, field.length, time);
      else if (typeof field === 'number' && !NOT_MEASURES.has(measure))
        this.addPoint(key, measure, field, time);
    }
  }

  /** A series has one point for each second: its last. */
  private addPoint(key: string, name: string, value: number, time: number): void {
    if (!Number.isFinite(value)) return;
    const measure = name.slice(0, MAX_NAME);
    const points = this.keys.get(key)?.get(measure) ?? this.addSeries(key, measure);
    if (!points) return;
    const { times, values } = points;
    const second = Math.floor(time / 1_000) * 1_000;
    const last = times.at(-1) ?? -Infinity;
    if (second === last) values[values.length - 1] = value;
    if (second <= last) return;
    values.push(value);
    if (times.push(second) <= MAX_POINTS) return;
    times.shift();
    values.shift();
  }

  private addSeries(key: string, measure: string): Points | undefined {
    if (this.seriesCount >= MAX_SERIES) return undefined;
    this.seriesCount++;
    if (!this.keys.has(key)) this.keys.set(detached(key), new Map());
    const points = { times: [], values: [] };
    this.keys.get(key)!.set(detached(measure), points);
    return points;
  }

  private hasRoomFor(key: string, time: number): boolean {
    if (this.keys.size < MAX_KEYS && this.seriesCount < MAX_SERIES) return true;
    this.hasRefusedKeys = true;
    const { wanted } = this;
    if (wanted?.spare.length && wanted.pattern.test(key)) {
      this.remove(wanted.spare.pop()!);
      return this.hasRoomFor(key, time);
    }
    if (time - this.sweptAt < SWEEP_MS) return false;
    this.sweptAt = time;
    for (const [other, series] of this.keys)
      if ([...series.values()].every(({ times }) => time - times.at(-1)! > STALE_MS)) this.remove(other);
    return this.hasRoomFor(key, time);
  }

  private remove(key: string): void {
    this.seriesCount -= this.keys.get(key)?.size ?? 0;
    this.keys.delete(key);
  }
}
