import { createRequire } from 'node:module';
import { cameras, compressImage } from 'freshet/operators';
import { testOperator, testTopology } from 'freshet/testing';
import sharp from 'sharp';
import { describe, expect, it } from 'vitest';
import { unseal } from '../../../src/formats/sealed/sealed.js';
import camera from '../../../topologies/camera.js';

const SIZE = { width: 160, height: 90 };
const frame = await cameras(SIZE).start(1)(0);

async function compressed(codec, ...frames) {
  const h = await testOperator(compressImage({ codecs: [codec], maxPixels: 1e6 }));
  await h.push(...frames);
  await h.close();
  return h;
}

describe('compressImage', () => {
  it.each([
    ['jpeg', 'jpeg', 'jpg'],
    ['webp', 'webp', 'webp'],
    ['avif', 'heif', 'avif'],
  ])('encodes %s', async (codec, format, extension) => {
    const { output } = await compressed(codec, frame, { name: 'gate.png', bytes: frame.payload });
    expect(await sharp(output[0].bytes).metadata()).toMatchObject({ format, ...SIZE });
    expect(output.map(({ name }) => name)).toEqual([
      expect.stringMatching(/^cameras_yard-/),
      `gate.${extension}`,
    ]);
  });

  it('offers quality levels down to its floor, and none for a lossless codec', () => {
    const { implementations } = compressImage({ codecs: ['webp', 'jpeg2000'], minQuality: 'low' });
    expect(Object.keys(implementations)).toEqual(['webp', 'jpeg2000', 'webp-medium', 'webp-low']);
  });

  it.each(['jpeg', 'webp', 'avif'])(
    'makes a smaller %s at each level, and names the level',
    async (codec) => {
      const operator = compressImage({ codecs: [codec], minQuality: 'lowest' });
      const results = [];
      for (const implementation of Object.keys(operator.implementations)) {
        const h = await testOperator(operator, { implementation });
        await h.push({ name: 'gate.png', bytes: frame.payload });
        await h.close();
        results.push(...h.output);
      }
      expect(results.map(({ name, quality }) => [name.replace(/\.\w+$/, ''), quality])).toEqual([
        ['gate', 'high'],
        ...['medium', 'low', 'lowest'].map((quality) => [`gate.${quality}`, quality]),
      ]);
      for (let n = 1; n < results.length; n++)
        expect(results[n].bytes.length).toBeLessThan(results[n - 1].bytes.length);
    },
  );

  it('encodes JPEG 2000 without loss, and only when it is listed', async () => {
    expect(Object.keys(compressImage().implementations)).toEqual(['jpeg', 'webp', 'avif']);
    const [{ bytes }] = (await compressed('jpeg2000', frame)).output;
    const codec = await createRequire(import.meta.url)('@cornerstonejs/codec-openjpeg/wasmjs')({
      print() {},
    });
    const decoder = new codec.J2KDecoder();
    decoder.getEncodedBuffer(bytes.length).set(bytes);
    decoder.decode();
    expect(Buffer.from(decoder.getDecodedBuffer()).equals(await sharp(frame.payload).raw().toBuffer())).toBe(
      true,
    );
  });

  it.each(['jpeg', 'jpeg2000'])(
    '%s rejects what is no image, cut short or too large, and goes on',
    async (codec) => {
      const huge = await sharp({ create: { width: 1001, height: 1000, channels: 3, background: 'red' } })
        .png()
        .toBuffer();
      const svg = Buffer.from('<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1"/>');
      const bad = [Buffer.alloc(0), svg, frame.payload.subarray(0, -500), huge];
      const h = await compressed(codec, ...bad.map((payload) => ({ topic: 'cameras/a', payload })), frame);
      const reasons = [/^not a JPEG/, /^not a JPEG/, /^unusable image/, /over 1000000 pixels/];
      expect(h.rejected.map(({ reason }) => reason)).toEqual(
        reasons.map((reason) => expect.stringMatching(reason)),
      );
      expect(h.output).toHaveLength(1);
    },
  );
});

describe('cameras', () => {
  it('take turns, and each shows its own changing scene', async () => {
    const next = cameras({ ...SIZE, cameras: 2 }).start(1);
    const sent = await Promise.all([0, 1, 2, 3].map(next));
    expect(sent.map(({ topic }) => topic)).toEqual(
      ['yard', 'garage', 'yard', 'garage'].map((place) => `cameras/${place}`),
    );
    expect(new Set(sent.map(({ payload }) => payload.toString('hex'))).size).toBe(4);
    expect(sent[0]).toEqual(frame);
  });

  it('show scenes that WebP and AVIF shrink far more than JPEG does', async () => {
    const full = await cameras().start(1)(0);
    const sizeAs = async (codec) => (await compressed(codec, full)).output[0].bytes.length;
    const jpeg = await sizeAs('jpeg');
    expect(await sizeAs('webp')).toBeLessThan(jpeg * 0.7);
    expect(await sizeAs('avif')).toBeLessThan(jpeg * 0.5);
  });
});

it('the camera topology publishes one sealed frame for each that it gets', async () => {
  const sealKey = Buffer.alloc(32, 1);
  const t = await testTopology(camera, { context: { sealKey } });
  await t.publish(frame.topic, frame.payload);
  await t.publish(frame.topic, 'not a frame');
  expect(t.output('frames')).toHaveLength(1);
  expect(await sharp((await unseal(sealKey, t.output('frames')[0])).bytes).metadata()).toMatchObject(SIZE);
  expect(t.rejected).toMatchObject([{ step: 'compress' }]);
});
