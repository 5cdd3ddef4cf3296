// A broker may send a message once for each subscription that matches it, and nothing tells such a copy from a
// second reading. So a session never has two subscriptions that can match one topic.
import { SHARED } from 'freshet/formats';

const groupOf = (filter: string): string => SHARED.exec(filter)?.[0] ?? '';
const levelsOf = (filter: string): string[] => filter.replace(SHARED, '').split('/');
const isWildcard = (level: string | undefined): boolean => level === '+' || level === '#';

/** Whether some topic matches both filters. */
export function overlaps(first: string, second: string): boolean {
  const [a, b] = [levelsOf(first), levelsOf(second)];
  // Wildcards do not match a broker's own topics, which start with $.
  if (a[0] !== b[0] && (a[0]!.startsWith('$') || b[0]!.startsWith('$'))) return false;
  for (let i = 0; i < Math.max(a.length, b.length); i++) {
    if (a[i] === '#' || b[i] === '#') return true;
    if (a[i] === undefined || b[i] === undefined) return false;
    if (a[i] !== b[i] && !isWildcard(a[i]) && !isWildcard(b[i])) return false;
  }
  return true;
}

/** The narrowest filter that matches all that two overlapping filters do. */
function union(first: string, second: string): string {
  if (groupOf(first) !== groupOf(second)) {
    throw new Error(`the filters "${first}" and "${second}" overlap, so they must be in one $share group`);
  }
  const [a, b] = [levelsOf(first), levelsOf(second)];
  const levels: string[] = [];
  for (let i = 0; i < Math.max(a.length, b.length) && levels.at(-1) !== '#'; i++) {
    levels.push(a[i] === '#' || b[i] === '#' ? '#' : a[i] === b[i] ? a[i]! : '+');
  }
  return groupOf(first) + levels.join('/');
}

/** Filters that match all that the given ones do, and of which no two overlap. */
export function disjointCover(filters: readonly string[]): string[] {
  const cover: string[] = [];
  for (let filter of filters) {
    for (let i; (i = cover.findIndex((other) => overlaps(other, filter))) >= 0;) {
      filter = union(cover.splice(i, 1)[0]!, filter);
    }
    cover.push(filter);
  }
  return cover;
}
