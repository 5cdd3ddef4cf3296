import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { createKeyFile, parseKey, sealKeyIn } from '../../src/stores/keys.js';
import { tempDir } from '../support/basics.js';

it('makes a private key once, and never replaces it', () => {
  const dir = tempDir();
  const path = join(dir, 'keys', 'seal.key');
  const key = sealKeyIn(dir, { create: true });
  expect(key).toHaveLength(32);
  expect(statSync(path).mode & 0o777).toBe(0o600);
  expect(createKeyFile(path)).toEqual(key);
  expect(sealKeyIn(dir, { create: false })).toEqual(key);
  expect(readdirSync(join(dir, 'keys'))).toEqual(['seal.key']);

  writeFileSync(path, 'damaged');
  expect(() => sealKeyIn(dir, { create: true })).toThrow('seal.key does not hold a key');
});

it('makes nothing when it only reads', () => {
  const dir = tempDir();
  expect(() => sealKeyIn(dir, { create: false })).toThrow('there is no key at');
  expect(readdirSync(dir)).toEqual([]);
});

it('reads 64 hex digits, and does not quote anything else', () => {
  expect(parseKey(`${'aB'.repeat(32)}\r\n`, 'KEY')).toEqual(Buffer.alloc(32, 0xab));
  expect(() => parseKey('z'.repeat(64), 'KEY')).toThrow(/^KEY does not hold a key: expected 64 hex digits$/);
});
