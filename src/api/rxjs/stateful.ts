// The durable forms of the operators that keep values, and need no timer.
import { messageOf } from '../../platform/errors.js';
import type { StageLogic, DurableOperator, Stage } from './stage.js';
import { comparable, copy } from './storable.js';
import { Unsupported } from './wrappers.js';

export type Indexed<R = unknown> = (value: unknown, index: number) => R;
type Compare = (previous: unknown, current: unknown) => boolean;
type Select = (value: unknown) => unknown;

const stateful = (create: (stage: Stage) => StageLogic): DurableOperator => ({ keeps: 'state', create });

/** Comments and strings, which may hold anything, and the punctuation of a parameter list. */
const TOKEN = /\/\*[^]*?\*\/|\/\/.*|(["'`])(?:\\.|(?!\1)[^\\])*\1|=>|\.\.\.|,(?!\s*\))|[()[\]{}]/g;

function takesSeveral(source: string): boolean {
  let depth = 0;
  for (const [token] of source.matchAll(TOKEN)) {
    if ('([{'.includes(token)) depth++;
    else if (')]}'.includes(token) ? --depth === 0 : token === '=>' && depth === 0) return false;
    else if (depth === 1 && (token === ',' || token === '...')) return true;
  }
  return false;
}

/**
 * Whether a callback takes an index, which needs a counter in the state. `length` leaves out rest and default
 * parameters, so the source is read too. The second parameter of a built-in, such as `JSON.parse`, is not an index.
 */
export function declaresIndex(callback: unknown): boolean {
  if (typeof callback !== 'function') return false;
  const source = Function.prototype.toString.call(callback);
  if (source.endsWith('{ [native code] }')) return callback.length >= 2 && callback.name.startsWith('bound ');
  return callback.length >= 2 || takesSeveral(source);
}

export function map(project: Indexed, self?: unknown): DurableOperator | undefined {
  if (!declaresIndex(project)) return undefined;
  return stateful((stage) => ({ next: (value) => stage.emit(project.call(self, value, stage.count())) }));
}

export function filter(predicate: Indexed, self?: unknown): DurableOperator | undefined {
  if (!declaresIndex(predicate)) return undefined;
  return stateful((stage) => ({
    next(value) {
      if (predicate.call(self, value, stage.count())) stage.emit(value);
    },
  }));
}

export function scan(
  accumulate: (total: unknown, value: unknown, index: number) => unknown,
  ...seed: [unknown?]
): DurableOperator {
  let first: { total: unknown; index: number } | undefined;
  try {
    if (seed.length > 0) first = { total: copy(seed[0]), index: 0 };
  } catch (error) {
    throw new Unsupported(`has a seed that cannot be saved (${messageOf(error)})`, 'plain data');
  }
  return stateful((stage) => ({
    next(value) {
      const state = stage.value<typeof first>();
      const last = state.get() ?? first;
      // The accumulator gets a copy, so that throwing halfway leaves the state unchanged.
      const total = last ? accumulate(copy(last.total), value, last.index) : value;
      state.set({ total: copy(total), index: (last?.index ?? 0) + 1 });
      stage.emit(total);
    },
  }));
}

export function pairwise(): DurableOperator {
  return stateful((stage) => ({
    next(value) {
      const state = stage.value<[unknown]>();
      const previous = state.get();
      state.set([copy(value)]);
      if (previous) stage.emit([previous[0], value]);
    },
  }));
}

export function distinct(select?: Select, flushes?: unknown): DurableOperator {
  if (flushes) throw new Unsupported('cannot be durable with flushes', "the step's ttlMs, or context.state");
  return stateful((stage) => ({
    next(value) {
      const chosen = comparable(select ? select(value) : value, 'give distinct a key such as (r) => r.id');
      const name = `${typeof chosen} ${String(chosen)}`;
      const seen = stage.map<true>();
      if (seen.has(name)) return;
      seen.set(name, true);
      stage.emit(value);
    },
  }));
}

export function distinctUntilChanged(compare?: Compare, select?: Select): DurableOperator {
  return stateful((stage) => ({
    next(value) {
      const current = select ? select(value) : value;
      if (!compare) comparable(current, 'give the operator a function that compares them');
      const state = stage.value<[unknown]>();
      const previous = state.get();
      if (previous && (compare ? compare(previous[0], current) : previous[0] === current)) return;
      state.set([copy(current)]);
      stage.emit(value);
    },
  }));
}

export function distinctUntilKeyChanged(field: string, compare?: Compare): DurableOperator {
  return distinctUntilChanged(compare, (value) => (value as Record<string, unknown>)[field]);
}

export function skip(count: number): DurableOperator {
  return skipWhile((_, index) => !(count <= index));
}

export function skipWhile(predicate: Indexed): DurableOperator {
  return stateful((stage) => ({
    next(value) {
      const taking = stage.value<true>();
      if (!taking.get()) {
        if (predicate(value, stage.count())) return;
        taking.set(true);
      }
      stage.emit(value);
    },
  }));
}

/** `decide` says whether to pass a value on, and whether the value is the key's last. */
function taking(decide: Indexed<{ passes: boolean; ends: boolean }>): DurableOperator {
  return stateful((stage) => {
    const ended = () => stage.value<true>();
    return {
      next(value) {
        if (ended().get()) return stage.host.context.drop('step completed');
        const { passes, ends } = decide(value, stage.count());
        if (ends) ended().set(true);
        if (passes) stage.emit(value);
        if (ends) stage.end();
      },
      end() {
        if (ended().get()) return;
        ended().set(true);
        stage.end();
      },
    };
  });
}

export function take(count: number): DurableOperator {
  return taking((_, index) => ({ passes: index + 1 <= count, ends: index + 1 >= count }));
}

export function takeWhile(predicate: Indexed, inclusive = false): DurableOperator {
  return taking((value, index) => {
    const holds = !!predicate(value, index);
    return { passes: holds || inclusive, ends: !holds };
  });
}

export function bufferCount(size: number, given?: number | null): DurableOperator {
  const every = given ?? size;
  if (![size, every].every((count) => Number.isInteger(count) && count >= 1))
    throw new Unsupported('has a bad count', 'whole numbers from 1');
  // The list holds the oldest open buffer. Buffers opened since then are suffixes of it.
  return stateful((stage) => {
    const releaseOldest = (): void => {
      const held = stage.list();
      const buffer = [...held];
      const overlaps = every < buffer.length;
      if (overlaps) for (let i = 0; i < every; i++) held.shift();
      else held.clear();
      stage.release(overlaps ? copy(buffer) : buffer);
    };
    return {
      next(value) {
        const kept = copy(value);
        if (every > size && stage.count() % every >= size) return;
        stage.list().push(kept);
        if (stage.list().length >= size) releaseOldest();
      },
      end() {
        while (stage.list().length > 0) releaseOldest();
        stage.end();
      },
    };
  });
}
