import { expect, it } from 'vitest';
import { covers, isShared, matches, overlaps } from '../../src/formats/topics.js';

/** Every path of one to `depth` of these levels. */
const paths = (levels, depth) =>
  depth === 0
    ? []
    : [...levels, ...paths(levels, depth - 1).flatMap((path) => levels.map((level) => `${path}/${level}`))];

it('matches filters as MQTT says', () => {
  const topics = ['a', 'a/', 'a/b', 'a/b/c', '/b', '$SYS/b'];
  const taken = (filter) => topics.filter((topic) => matches(filter, topic));
  expect(taken('a/#')).toEqual(['a', 'a/', 'a/b', 'a/b/c']);
  expect(taken('a/+')).toEqual(['a/', 'a/b']);
  expect(taken('a/+/#')).toEqual(['a/', 'a/b', 'a/b/c']);
  expect(taken('+/b')).toEqual(['a/b', '/b']);
  expect(taken('+')).toEqual(['a']);
  expect(taken('#')).toEqual(topics.slice(0, -1));
  expect(taken('$SYS/#')).toEqual(['$SYS/b']);
  expect([matches('a/#', 'ab'), matches('ab/#', 'a'), matches('+/+', 'a/$b')]).toEqual([false, false, true]);
  expect([covers('a/#', 'a/+/c'), covers('a/+', 'a/#')]).toEqual([true, false]);
});

it('reads a shared subscription as the filter after its group', () => {
  expect(['$share/g/a', '$share/g', '$shared/g/a', 'a'].map(isShared)).toEqual([true, false, false, false]);
  expect([matches('$share/g/a/+', 'a/b'), matches('$share/g/#', '$SYS/b')]).toEqual([true, false]);
  expect([overlaps('$share/g/a/+', '+/b'), overlaps('$share/g/a', '$share/g/b')]).toEqual([true, false]);
  expect([covers('$share/g/#', '$share/g/a'), covers('$share/g/#', 'a')]).toEqual([true, false]);
});

it('compares two filters as the topics that they match do', () => {
  const topics = paths(['a', 'b', '$s'], 3);
  const filters = paths(['a', '$s', '+'], 2).flatMap((filter) => [filter, `${filter}/#`]);
  for (const first of [...filters, '#']) {
    for (const second of filters) {
      const inFirst = topics.filter((topic) => matches(second, topic)).map((topic) => matches(first, topic));
      const found = { first, second, overlaps: overlaps(first, second), covers: covers(first, second) };
      expect(found).toEqual({
        first,
        second,
        overlaps: inFirst.includes(true),
        covers: !inFirst.includes(false),
      });
    }
  }
});
