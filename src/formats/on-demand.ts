// Work that is put off until a payload needs it.
import { createRequire } from 'node:module';
import type * as Luxon from 'luxon';

const require = createRequire(import.meta.url);
const MAX_REMEMBERED = 4096;

let loaded: typeof Luxon | undefined;
export const luxon = (): typeof Luxon => (loaded ??= require('luxon') as typeof Luxon);

/** Remembers recent results, since a stream repeats its keys and dates. */
export function memoized<K, V extends NonNullable<unknown> | null>(compute: (key: K) => V): (key: K) => V {
  const results = new Map<K, V>();
  return (key) => {
    let result = results.get(key);
    if (result === undefined) {
      if (results.size >= MAX_REMEMBERED) results.clear();
      results.set(key, (result = compute(key)));
    }
    return result;
  };
}
