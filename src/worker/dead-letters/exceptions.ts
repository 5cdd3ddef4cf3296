import { SourceMap, type SourceMapPayload } from 'node:module';
import { ensure } from '../../platform/collections.js';
import { type Bundle, urlInStacks } from '../../api/bundle.js';

const MAX_KINDS_A_STEP = 20;
const MAX_MESSAGE = 500;
const FRAME = /^\s+at (?:.*\()?(.*):(\d+):(\d+)\)?$/gm;

/** Describes the first exception of each kind. A kind is a step, a class of error and the place that threw it. */
export class FirstExceptions {
  private readonly seen = new Map<string, Set<string>>();
  private map: SourceMap | undefined;

  constructor(private readonly bundle: Bundle) {}

  /** Gives `undefined` if an exception of the same kind has been described before. */
  describe(step: string, error: Error): string | undefined {
    const kinds = ensure(this.seen, step, () => new Set<string>());
    if (kinds.size >= MAX_KINDS_A_STEP) return undefined;
    const frames = [...String(error.stack).matchAll(FRAME)];
    const url = urlInStacks(this.bundle);
    const own = frames.filter(([, file]) => file === url);
    const kind = [error.name, frames[0]?.[0], own[0]?.[0]].join();
    if (kinds.has(kind)) return undefined;
    kinds.add(kind);
    const places = own.flatMap(([, , line, column]) => this.placeOf(Number(line), Number(column)) ?? []);
    const place = places.find((each) => !each.includes('node_modules/')) ?? places[0];
    return `${error.name}: ${String(error.message).slice(0, MAX_MESSAGE)}${place ? ` at ${place}` : ''}`;
  }

  private placeOf(line: number, column: number): string | undefined {
    const { sourceMap } = this.bundle;
    if (!sourceMap) return undefined;
    this.map ??= new SourceMap(JSON.parse(sourceMap) as SourceMapPayload);
    const entry = this.map.findEntry(line - 1, column - 1);
    if (!('originalSource' in entry)) return undefined;
    return `${entry.originalSource}:${entry.originalLine + 1}:${entry.originalColumn + 1}`;
  }
}
