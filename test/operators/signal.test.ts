import fc from 'fast-check';
import { decodeSamples, rms, spectrum } from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import { expect, test } from 'vitest';

const tone = (hz, amplitude) => (t) => amplitude * Math.sin(2 * Math.PI * hz * t + 1);

function block(length, ...parts) {
  const samples = Float32Array.from({ length }, (_, i) =>
    parts.reduce((sum, part) => sum + part(i / 2_000), 0),
  );
  return { sensor: 'a', time: 0, rateHz: 2_000, samples };
}

async function run(operator, ...values) {
  const h = await testOperator(operator, { now: 42 });
  await h.push(...values);
  return h;
}

const message = (hex) => ({ topic: 'v/1', payload: Buffer.from(hex, 'hex') });

test.each([
  [{ format: 'int16' }, '0100feff', [1, -2]],
  [{ format: 'int16', endian: 'big', scale: 0.5, headerBytes: 1 }, 'aa0001fffe', [0.5, -1]],
  [{ format: 'float32', headerBytes: 3 }, 'aaaaaa0000c03f', [1.5]],
  [{ format: 'float32', endian: 'big' }, 'bfc00000', [-1.5]],
])('decodes %j', async (options, hex, samples) => {
  const h = await run(decodeSamples({ rateHz: 10, ...options }), message(hex));
  expect(h.output).toEqual([{ sensor: 'v/1', time: 42, rateHz: 10, samples: Float32Array.from(samples) }]);
});

test('rejects a damaged block and says why', async () => {
  const payloads = ['', '000000', '0000c07f', '0000000000000000'].map(message);
  const h = await run(decodeSamples({ format: 'float32', rateHz: 10, length: 1 }), ...payloads);
  expect(h.rejected.map(({ reason }) => reason)).toEqual(
    ['no samples', 'whole number', 'not a finite', 'expected 1'].map((cause) =>
      expect.stringContaining(cause),
    ),
  );
});

test('rms leaves out the mean unless told to keep it', async () => {
  const input = block(2_000, tone(50, 4 * Math.SQRT2), () => 3);
  expect((await run(rms(), input)).output[0].value).toBeCloseTo(4, 5);
  expect((await run(rms({ removeMean: false }), input)).output[0].value).toBeCloseTo(5, 5);
});

test('finds a tone between bins, in a block of any length', () =>
  fc.assert(
    fc.asyncProperty(
      fc.integer({ min: 300, max: 9_700 }),
      fc.integer({ min: 500, max: 4_096 }),
      async (tenths, length) => {
        const [found] = (
          await run(
            spectrum(),
            block(length, tone(tenths / 10, 2), () => 9.81),
          )
        ).output;
        expect(Math.abs(found.peakHz - tenths / 10)).toBeLessThan((0.02 * 2_000) / length);
        expect(found.peakAmplitude).toBeCloseTo(2, 2);
      },
    ),
    { seed: 8, numRuns: 40 },
  ));

test('each band holds the mean square of its tones', async () => {
  const bands = { low: [10, 100], empty: [100, 300], high: [300, 5_000] };
  const [found] = (await run(spectrum({ bands }), block(2_048, tone(49.3, 1), tone(441.7, 3)))).output;
  expect(found.peakHz).toBeCloseTo(441.7, 1);
  expect(found.bands).toEqual({
    low: expect.closeTo(0.5, 3),
    empty: expect.closeTo(0, 3),
    high: expect.closeTo(4.5, 3),
  });
});

test('a flat signal has no peak, and a block that is too short is rejected', async () => {
  const h = await run(
    spectrum(),
    block(64, () => 5),
    block(4, () => 5),
  );
  expect(h.output).toMatchObject([{ rms: 0, peakHz: 0, peakAmplitude: 0 }]);
  expect(h.rejected[0].reason).toContain('but got 4');
});
