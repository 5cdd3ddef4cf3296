import { expect, it } from 'vitest';
import { sizeOf } from '../../src/runtime/tuple.js';

const bytes = Buffer.alloc(1_000);

it.each([
  ['nested data', { camera: { frames: [{ data: bytes }, { data: bytes }] } }],
  ['a Map', new Map(Object.entries({ a: bytes, b: bytes }))],
  ['a Set', new Set(['a'.repeat(1_000), 'b'.repeat(1_000)])],
])('weighs %s', (_, value) => expect(sizeOf(value)).toBe(2_000));

it('counts what a circular value holds once', () => {
  const site = { rooms: [] };
  for (let i = 0; i < 20; i++) site.rooms.push({ name: 'ab', site });
  expect(sizeOf({ site })).toBe(20 * (2 + 8));
});
