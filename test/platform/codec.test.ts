import { isDeepStrictEqual } from 'node:util';
import { pack, unpack } from 'msgpackr';
import { expect, test } from 'vitest';
import { decode, decodeInPlace, encode, encodeEach, encodeTransient } from '../../src/platform/codec.js';

test("encoding overwrites no earlier result, its own or another msgpackr user's", () => {
  const texts = [10, 3_000, 70_000, 17 * 2 ** 20, 10, 9_000].map((size, i) => String(i).repeat(size));
  const results = texts.map((text) => [pack(text), encode({ text })]);
  const intact = results.map(
    ([theirs, ours], i) => unpack(theirs) === texts[i] && decode(ours).text === texts[i],
  );
  expect(intact).not.toContain(false);
});

test('repeated encoding reuses one buffer', () => {
  const text = 'x'.repeat(3_000);
  encodeTransient(text);
  const buffers = Array.from({ length: 10_000 }, () => encodeTransient(text).buffer);
  expect(new Set(buffers).size).toBeLessThanOrEqual(2);
});

test('values that are encoded together each decode alone, and outlast the next ones', () => {
  const lists = [[], [1, 70_000, 0, 5], [9 * 2 ** 20, 3], [4]].map((sizes) =>
    sizes.map((size) => ({ bytes: Buffer.alloc(size, size), tags: new Map([[size, {}]]) })),
  );
  const encoded = lists.map((values) => encodeEach(values));
  for (const read of [decode, decodeInPlace]) {
    expect(
      isDeepStrictEqual(
        encoded.map((parts) => parts.map((part) => read(part))),
        lists,
      ),
    ).toBe(true);
  }
});
