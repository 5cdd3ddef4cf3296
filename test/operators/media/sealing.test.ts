import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { zipSync } from 'fflate';
import { testOperator } from 'freshet/testing';
import { describe, expect, it } from 'vitest';
import { forgeCipher, nativeCipher } from '../../../src/formats/sealed/ciphers.js';
import { encrypt } from '../../../operators/media/encrypt.js';
import { offThread } from '../../../operators/media/off-thread.js';
import { CannotOpen, unseal } from '../../../src/formats/sealed/sealed.js';
import { splitPayload } from '../../../src/formats/split-payload.js';
import { sealKeyIn } from '../../../src/stores/keys.js';
import { tempDir } from '../../support/basics.js';
import { freshet } from '../../support/cli.js';

const KEY = Buffer.alloc(32, 7);
const SIZES = [0, 1, 7, 8, 15, 16, 17, 4_099];
const bytesOf = (length) => Buffer.from(Array.from({ length }, (_, i) => (i * 37) % 256));

async function seal(cipher, files, sealKey = KEY) {
  const h = await testOperator(encrypt({ ciphers: [cipher] }), { context: { sealKey } });
  await h.push(...files);
  await h.close();
  expect(h.rejected).toEqual([]);
  return h.output;
}

describe.each(['aes', 'chacha20', 'aes-forge', 'blowfish'])('encrypt with %s', (cipher) => {
  it('round-trips names and bytes of any length', async () => {
    const plain = [...SIZES.map(bytesOf), Buffer.alloc(16), Buffer.alloc(8, 8)];
    const sealed = await seal(
      cipher,
      plain.map((bytes) => ({ name: 'tür.bin', bytes })),
    );
    for (const [index, expected] of plain.entries()) {
      const { name, bytes } = await unseal(KEY, sealed[index].bytes);
      expect([name, Buffer.from(bytes)]).toEqual(['tür.bin', expected]);
    }
  });

  it('notices a wrong key, any changed byte and any cut', async () => {
    const [{ bytes }] = await seal(cipher, [{ name: 'a', bytes: bytesOf(20) }]);
    await expect(unseal(Buffer.alloc(32), bytes)).rejects.toThrow('another key');
    for (let at = 0; at < bytes.length; at++) {
      await expect(
        unseal(
          KEY,
          bytes.map((byte, i) => (i === at ? byte ^ 1 : byte)),
        ),
      ).rejects.toThrow(CannotOpen);
      await expect(unseal(KEY, bytes.subarray(0, at))).rejects.toThrow(CannotOpen);
    }
  });

  it('never repeats a ciphertext, within an instance or between two', async () => {
    const files = Array(5).fill({ name: 'a', bytes: bytesOf(16) });
    const sealed = [...(await seal(cipher, files)), ...(await seal(cipher, files))];
    expect(
      new Set(sealed.map(({ bytes }) => Buffer.from(bytes.subarray(-32, -16)).toString('hex'))).size,
    ).toBe(10);
  });
});

it('leaves Blowfish out unless it is listed', () => {
  expect(Object.keys(encrypt().implementations)).toEqual(['aes', 'chacha20', 'aes-forge']);
});

it('node-forge opens what node:crypto sealed', async () => {
  const forge = await forgeCipher();
  const [secret, header] = [bytesOf(64), bytesOf(41)];
  for (const plain of SIZES.map(bytesOf)) {
    const body = Buffer.concat(nativeCipher('aes-256-gcm').encrypt(secret, header, plain));
    expect(forge.decrypt(secret, header, body)).toEqual(plain);
    expect(forge.decrypt(secret, bytesOf(40), body)).toBeUndefined();
  }
});

it('keeps its threads working after jobs fail or are called off', async () => {
  const good = [bytesOf(64), bytesOf(1), bytesOf(8)];
  const stop = new AbortController();
  const calledOff = Promise.allSettled(
    Array.from({ length: 6 }, () => offThread('blowfish', good, stop.signal)),
  );
  stop.abort();
  expect((await calledOff).map(({ status }) => status)).toEqual(Array(6).fill('rejected'));
  const { signal } = new AbortController();
  await expect(offThread('blowfish', [bytesOf(1)], signal)).rejects.toThrow('blowfish failed');
  expect(await offThread('blowfish', good, signal)).toHaveLength(2);
});

describe('freshet open', () => {
  async function sealedIn(dir, name, bytes) {
    const [sealed] = await seal('aes', [{ name, bytes }], sealKeyIn(dir, { create: true }));
    return sealed;
  }
  const open = (dir, ...files) =>
    freshet(['open', ...files, '--out', 'out', '--data-dir', '.'], { cwd: dir });

  it('finds an archive by its published name, and unpacks it into a folder', async () => {
    const dir = tempDir();
    const archive = gzipSync(zipSync({ 'a.svg': bytesOf(9), '../b.svg': bytesOf(3) }));
    const { name, bytes } = await sealedIn(dir, 'charts.zip.gz', archive);
    mkdirSync(join(dir, 'simulated/stores/blobs/stats'), { recursive: true });
    writeFileSync(join(dir, 'simulated/stores/blobs/stats', name), bytes);
    expect(await open(dir, name)).toMatchObject({ code: 0, stderr: '' });
    expect(readdirSync(join(dir, 'out')).sort()).toEqual(['a.svg', 'b.svg']);
    expect(readFileSync(join(dir, 'out/a.svg'))).toEqual(bytesOf(9));
  });

  it('opens a frame as mosquitto_sub saves it, whole or in parts', async () => {
    const dir = tempDir();
    const { bytes } = await sealedIn(dir, 'frame.jpg', bytesOf(3_000));
    for (const messages of [[bytes], splitPayload(bytes, 2_000).reverse()]) {
      messages.forEach((message, i) =>
        writeFileSync(join(dir, `m${i}`), Buffer.concat([message, Buffer.from('\n')])),
      );
      writeFileSync(join(dir, 'out'), 'an older file');
      expect(await open(dir, ...messages.map((_, i) => `m${i}`))).toMatchObject({ code: 0, stderr: '' });
      expect(readFileSync(join(dir, 'out'))).toEqual(bytesOf(3_000));
    }
  });

  it('writes nothing from a changed file', async () => {
    const dir = tempDir();
    const { bytes } = await sealedIn(dir, 'frame.jpg', bytesOf(99));
    bytes[bytes.length - 30] ^= 1;
    writeFileSync(join(dir, 'frame'), bytes);
    const stderr = 'freshet: cannot open frame: it was changed or cut short after it was sealed\n';
    expect(await open(dir, 'frame')).toMatchObject({ code: 1, stderr });
    expect(existsSync(join(dir, 'out'))).toBe(false);
  });
});
