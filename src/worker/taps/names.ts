import type { NameQuery } from '../../protocol/taps.js';

/** Matches names that contain `search`, in any case. */
export const patternOf = (search: string): RegExp =>
  new RegExp(search.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), 'i');

/** The first names that a query selects, in order. `names` must have no repeats. */
export function selectNames(names: Iterable<string>, { search, after, limit }: NameQuery) {
  const pattern = patternOf(search);
  let [first, matches]: [string[], number] = [[], 0];
  /** No name after this can be among the first. */
  let bound: string | undefined;
  for (const name of names) {
    if (!pattern.test(name)) continue;
    matches++;
    if ((after !== undefined && name <= after) || (bound !== undefined && name > bound)) continue;
    if (first.push(name) < 2 * limit) continue;
    first = first.sort().slice(0, limit);
    bound = first.at(-1);
  }
  return { first: first.sort().slice(0, limit), matches };
}
