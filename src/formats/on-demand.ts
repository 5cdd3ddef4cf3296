// Work that is put off until a payload needs it.
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import type * as Cborg from 'cborg';
import type * as Luxon from 'luxon';

const require = createRequire(import.meta.url);
const MAX_REMEMBERED = 4096;

const loaded: { luxon?: typeof Luxon; cborg?: typeof Cborg } = {};
export const luxon = () => (loaded.luxon ??= require('luxon') as typeof Luxon);
/** By its path, since cborg offers its name only to `import`. */
export const cborg = () =>
  (loaded.cborg ??= require(fileURLToPath(import.meta.resolve('cborg'))) as typeof Cborg);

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
