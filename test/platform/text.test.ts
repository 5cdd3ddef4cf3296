import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { decodeText, readLines } from '../../src/platform/text.js';
import { tempDir } from '../support/basics.js';

const ENCODINGS = {
  'UTF-8': (text) => Buffer.from(text),
  'UTF-8 with a BOM': (text) => Buffer.from(`\ufeff${text}`),
  'UTF-16LE': (text) => Buffer.from(text, 'utf16le'),
  'UTF-16LE with a BOM': (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
  'UTF-16BE': (text) => Buffer.from(text, 'utf16le').swap16(),
  'UTF-16BE with a BOM': (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
};

async function linesOf(bytes) {
  const path = join(tempDir(), 'lines');
  writeFileSync(path, bytes);
  const lines = [];
  for await (const line of readLines(path)) lines.push(line);
  return lines;
}

describe.each(Object.entries(ENCODINGS))('%s', (_, encode) => {
  test('is decoded', () => {
    for (const text of ['ON', '{"温度":"4 °C 🌡"}'])
      expect(decodeText(new Uint8Array(encode(text)))).toBe(text);
  });

  test('is split at every kind of line end', async () => {
    const lines = await linesOf(encode('a\r\n\nü\rlast'));
    expect(lines.map(({ number, text }) => `${number}:${text}`)).toEqual(['1:a', '2:', '3:ü', '4:last']);
  });

  test('keeps characters and line ends whole between chunks', async () => {
    const lines = ['a'.repeat(65_535), `${'b'.repeat(65_533)}🌡`, 'c'];
    expect((await linesOf(encode(lines.join('\r\n')))).map(({ text }) => text)).toEqual(lines);
  });
});

test('zeros at the end do not make a text UTF-16', () => {
  expect(decodeText(Buffer.from('215\0\0\0\0\0'))).toBe('215\0\0\0\0\0');
});

test('a line that is not UTF-8 is Windows-1252, and leaves the others alone', async () => {
  const lines = await linesOf(Buffer.concat([Buffer.from([0x80, 0xfc, 0x0a]), Buffer.from('ü')]));
  expect(lines.map(({ text }) => text)).toEqual(['€ü', 'ü']);
});

test('a file that cannot be read is named', async () => {
  await expect(readLines(tempDir()).next()).rejects.toThrow(/cannot read .*: it is a folder/);
});
