import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Rejection } from '../../src/platform/errors.js';
import { decodeText, readLines } from '../../src/platform/text.js';
import { tempDir } from '../support/basics.js';

const ENCODINGS = {
  'UTF-8': (text) => Buffer.from(text),
  'UTF-8 with a BOM': (text) => Buffer.from(`\ufeff${text}`),
  'UTF-16LE with a BOM': (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
  'UTF-16BE with a BOM': (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
};

async function linesOf(bytes, encoding?, onInvalid?, lines = []) {
  const path = join(tempDir(), 'lines');
  writeFileSync(path, bytes);
  for await (const line of readLines(path, encoding, onInvalid)) lines.push(line);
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

test.each([
  ['windows-1252', [0x80, 0xfc], '€ü'],
  ['windows-1251', [0xc4, 0xe0], 'Да'],
  ['Shift_JIS', [0x89, 0xb7, 0x93, 0x78], '温度'],
  ['utf-16be', [0, 0x4f, 0, 0x4e], 'ON'],
  ['windows-1252', [0xef, 0xbb, 0xbf, 0xc3, 0xbc], 'ü'],
])('%s is read when it is named, unless a byte order mark says otherwise', async (encoding, bytes, text) => {
  expect(decodeText(Uint8Array.from(bytes), encoding)).toBe(text);
  expect(await linesOf(Buffer.from(bytes), encoding)).toMatchObject([{ text }]);
});

test('bytes that are not text are rejected, with their line and the option', () => {
  expect(() => decodeText(Buffer.of(0xfc))).toThrow(Rejection);
  expect(() => decodeText(Buffer.of(0xfc))).toThrow(/^not valid UTF-8 text: .* encoding option/);
  expect(() => decodeText(Buffer.from('a\r\nb\r\nü\r\n', 'latin1'))).toThrow(/^line 3 is not valid UTF-8/);
  expect(() => decodeText(Buffer.of(1), 'klingon')).toThrow('unknown encoding "klingon"');
});

test.each([Buffer.from('a\nb\xe2\nc', 'latin1'), Buffer.from('\ufeffa\nb\ud800\nc', 'utf16le')])(
  'a line that is not text is reported, and the others are read',
  async (bytes) => {
    const [lines, problems] = [[], []];
    await expect(linesOf(bytes, undefined, undefined, lines)).rejects.toThrow(/line 2 is not valid.*1 of 3/);
    expect(lines.map(({ number, text }) => `${number}:${text}`)).toEqual(['1:a', '3:c']);
    expect(await linesOf(bytes, undefined, (problem) => problems.push(problem))).toEqual(lines);
    expect(problems).toEqual([expect.stringMatching(/^line 2 is not valid/)]);
  },
);

test('a replacement character that is written in UTF-8 is text', async () => {
  expect(decodeText(Buffer.from('a\ufffd'))).toBe('a\ufffd');
  expect(await linesOf(Buffer.from('a\ufffd'))).toMatchObject([{ text: 'a\ufffd' }]);
});

test('a file that cannot be read is named', async () => {
  await expect(readLines(tempDir()).next()).rejects.toThrow(/cannot read .*: it is a folder/);
});
