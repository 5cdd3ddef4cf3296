import { expect, test } from 'vitest';
import { kindOfReason } from '../../src/stores/checkpoints/letter-groups.js';

test.each([
  ['no room for "a \\"b\\""', 'no room for "c"'],
  ["it's not 'x', and can't be", "it's not 'y z', and can't be"],
  ['-3.5 is below 1e-3', '12,000 is below 7'],
  ['late: 2026-01-02T03:04:05.678Z', 'late: 2027-11-12T13:14:15Z'],
  ['byte 0xff of pump-7', 'byte 0x0a of pump-12'],
  [
    'Unexpected token \'x\', "{"a": x}" is not valid JSON',
    'Unexpected token \'<\', "<html>"... is not valid JSON',
  ],
])('%s and %s are of one kind', (a, b) => expect(kindOfReason(a)).toBe(kindOfReason(b)));

test.each([
  ['"a" is missing in "b"', '"a" is too long in "b"'],
  ["it's late, and can't wait", "it's wrong, and can't wait"],
])('%s and %s are not', (a, b) => expect(kindOfReason(a)).not.toBe(kindOfReason(b)));
