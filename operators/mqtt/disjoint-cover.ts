// A broker may send a message once for each subscription that matches it, and such a copy looks like a second reading.
// So a source's session never has two subscriptions that can match one topic.
import { overlaps, sharePrefixOf, withoutSharePrefix } from 'freshet/formats';

/** The narrowest filter that matches all that two overlapping filters do. */
function union(first: string, second: string): string {
  if (sharePrefixOf(first) !== sharePrefixOf(second)) {
    throw new Error(`the filters "${first}" and "${second}" overlap, so they must be in one $share group`);
  }
  const [a, b] = [withoutSharePrefix(first).split('/'), withoutSharePrefix(second).split('/')];
  const levels: string[] = [];
  for (let i = 0; i < Math.max(a.length, b.length) && levels.at(-1) !== '#'; i++) {
    levels.push(a[i] === '#' || b[i] === '#' ? '#' : a[i] === b[i] ? a[i]! : '+');
  }
  return sharePrefixOf(first) + levels.join('/');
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
