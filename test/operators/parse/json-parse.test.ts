import { z } from 'freshet';
import { jsonParse } from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import { expect, expectTypeOf, test } from 'vitest';
import { z as z3 } from 'zod/v3';

const message = (text) => ({ topic: 'a/b', fields: { id: 'b' }, payload: Buffer.from(text) });
const order = z.object({ part: z.string(), sizes: z.array(z.number()).default([]) });

test('gives the typed object, also with a byte order mark, padding or UTF-16', async () => {
  const h = await testOperator(jsonParse(order));
  const text = '{"part": "ä"}';
  await h.push(...[text, `\ufeff${text}\r\n\0`, Buffer.from(`\ufeff${text}`, 'utf16le'), ''].map(message));
  expectTypeOf(h.output).toEqualTypeOf<{ part: string; sizes: number[] }[]>();
  expect([h.output, h.drops]).toEqual([Array(3).fill({ part: 'ä', sizes: [] }), { empty: 1 }]);
});

test('takes a schema of zod 3, and adds what the message tells', async () => {
  const schema = z3.object({ n: z3.number() });
  const h = await testOperator(
    jsonParse(schema, { map: ({ n }, { fields, time }) => [n, fields.id, time] }),
    { now: 7 },
  );
  await h.push(message('{"n": 1}'), message('{"n": "1"}'));
  expect(h.output).toEqual([[1, 'b', 7]]);
  expect(h.rejected[0].reason).toContain('n: Expected number');
});

test.each([
  ['{"part": ', order, 'malformed JSON'],
  [Buffer.of(0x22, 0xe4, 0x22), order, 'not valid UTF-8'],
  ['['.repeat(5_000), order, 'nested more than'],
  ['{"part": "a", "sizes": [1, "2"]}', order, 'sizes.1: Invalid input: expected number'],
  ['{"sizes": [null, null, null, null]}', order, 'and 2 more'],
  ['"x"', z.string().transform((text) => BigInt(text)), 'Cannot convert x to a BigInt'],
  ['1', z.number().refine(() => Promise.resolve(false), 'unknown part'), 'unknown part'],
])('a bad payload is a dead letter that names the cause (%#)', async (payload, schema, cause) => {
  const h = await testOperator(jsonParse<unknown>(schema));
  await h.push(message(payload));
  expect(h.output).toEqual([]);
  expect(h.rejected).toMatchObject([{ reason: expect.stringContaining(cause), value: message(payload) }]);
});

test('refuses what is not a schema', async () => {
  await expect(testOperator(jsonParse({} as never))).rejects.toThrow('expected a schema');
});
