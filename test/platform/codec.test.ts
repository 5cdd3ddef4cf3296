import { pack, unpack } from 'msgpackr';
import { expect, test } from 'vitest';
import { decode, encode } from '../../src/platform/codec.js';

test("encoding overwrites no earlier result, its own or another msgpackr user's", () => {
  const texts = [10, 3_000, 70_000, 17 * 2 ** 20, 10, 9_000].map((size, i) => String(i).repeat(size));
  const results = texts.map((text) => [pack(text), encode({ text })]);
  const intact = results.map(
    ([theirs, ours], i) => unpack(theirs) === texts[i] && decode(ours).text === texts[i],
  );
  expect(intact).not.toContain(false);
});
