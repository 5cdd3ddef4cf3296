import fc from 'fast-check';
import { XMLValidator } from 'fast-xml-parser';
import { unzipSync, zipSync } from 'fflate';
import { testOperator } from 'freshet/testing';
import { describe, expect, it } from 'vitest';
import { drawChart } from '../../../operators/media/chart.js';
import { compress } from '../../../operators/media/compress.js';
import { plot } from '../../../operators/media/plot.js';
import { unpack } from '../../../src/formats/sealed/unpack.js';
import { zip } from '../../../operators/media/zip.js';

const file = (name, text = name) => ({ name, bytes: Buffer.from(text) });
const entriesOf = ({ bytes }) => Object.keys(unzipSync(bytes));
const chartOf = (points, name = 'heat') => ({ title: name, series: [{ name, points }] });
const pixelsOf = (svg) =>
  /<polyline points="([^"]*)"/
    .exec(svg)[1]
    .split(' ')
    .map((pair) => pair.split(',').map(Number));

describe('plot', () => {
  it('draws time to the right and values upwards, in time order', async () => {
    const h = await testOperator(plot(), { now: 1_000 });
    await h.push(
      chartOf(
        [
          [60_000, 30],
          [0, 10],
          [30_000, 20],
        ],
        'hall/heat',
      ),
    );
    const svg = h.output[0].bytes.toString();
    const [first, middle, last] = pixelsOf(svg);
    expect(h.output[0].name).toBe('hall_heat-19700101T000001.000Z.svg');
    expect(first[0]).toBeLessThan(last[0]);
    expect(first[1]).toBeGreaterThan(last[1]);
    expect(middle).toEqual([0, 1].map((d) => expect.closeTo((first[d] + last[d]) / 2, 0)));
    for (const label of ['20', '00:00:30', 'hall/heat']) expect(svg).toContain(`>${label}</text>`);
  });

  it('keeps every point in view, whatever the numbers', () => {
    const time = fc.oneof(fc.nat(10), fc.integer({ min: 0, max: 2e14 }));
    const value = fc.oneof(fc.constant(7), fc.double({ noNaN: true, noDefaultInfinity: true }));
    const property = fc.property(
      fc.array(fc.tuple(time, value), { minLength: 1, maxLength: 4 }),
      (points) => {
        const svg = drawChart(chartOf(points));
        expect(svg).not.toMatch(/NaN|Infinity/);
        expect(svg.match(/<circle/g)).toHaveLength(points.length);
        expect(pixelsOf(svg).filter(([x, y]) => !(x >= 90 && x <= 755 && y >= 50 && y <= 550))).toEqual([]);
      },
    );
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  it('keeps names as text', () => {
    const svg = drawChart(chartOf([[0, 1]], '</text><b a="&">\0\uD800'));
    expect(XMLValidator.validate(svg)).toBe(true);
    expect(svg).not.toMatch(/<b |\0|\p{Cs}/u);
  });

  it('says when there is nothing to draw, and rejects too much', async () => {
    const h = await testOperator(plot({ maxPoints: 1 }));
    await h.push(
      chartOf([[0, NaN]]),
      chartOf([
        [0, 1],
        [1, 1],
      ]),
    );
    expect(h.output[0].bytes.toString()).toContain('no data');
    expect(h.rejected).toMatchObject([{ reason: '2 points is over the limit of 1' }]);
  });
});

describe('zip', () => {
  it('closes by count or by time, for each key, across a restart', async () => {
    const h = await testOperator(zip({ count: 2, maxWaitMs: 100 }), { keyBy: ({ name }) => name[0] });
    await h.push(file('a1'), file('b1'));
    await h.restart();
    await h.push(file('a2'));
    await h.advance(99);
    expect(h.output.map(entriesOf)).toEqual([['a1', 'a2']]);
    await h.advance(1_000);
    expect(h.output.map(entriesOf)).toEqual([['a1', 'a2'], ['b1']]);
  });

  it('gives entries safe, distinct names, which unpacking keeps', async () => {
    const names = ['a.svg', 'A.svg', 'a-2.svg', '../../x', '__proto__', '', 'küche.svg'];
    const h = await testOperator(zip({ count: names.length }));
    await h.push(...names.map((name) => file(name)));
    const safe = ['a.svg', 'A-2.svg', 'a-2-2.svg', 'x', 'proto', 'unnamed', 'küche.svg'];
    expect(entriesOf(h.output[0])).toEqual(safe);
    expect(unpack(h.output[0]).files.map(({ name }) => name)).toEqual(safe);
  });

  it('repeats its archives on replay, and names each differently', async () => {
    async function run() {
      const h = await testOperator(zip({ count: 1 }), { now: 5 });
      await h.push(file('a'), file('a'));
      return h.output;
    }
    const [first, second] = await run();
    expect(await run()).toEqual([first, second]);
    expect(first.name).not.toBe(second.name);
  });
});

describe('compress and unpack', () => {
  it.each(['gzip', 'gzip-fast', 'brotli'])('%s shrinks, and unpacks up to a cap', async (implementation) => {
    const original = file('log.txt', 'heat 21.5\n'.repeat(1_000));
    const h = await testOperator(compress(), { implementation });
    await h.push(original);
    expect(h.output[0].bytes.length).toBeLessThan(500);
    expect(unpack(h.output[0])).toEqual({ isArchive: false, files: [original] });
    expect(() => unpack(h.output[0], 9_999)).toThrow('expands to over 9999 bytes');
  });

  it('keeps the entries of any archive inside the folder, and under the cap', () => {
    const archive = {
      name: 'a.zip',
      bytes: zipSync({ '../up': new Uint8Array(600), '/root': new Uint8Array(600) }),
    };
    expect(unpack(archive).files.map(({ name }) => name)).toEqual(['up', 'root']);
    expect(() => unpack(archive, 1_000)).toThrow('expands to over');
  });
});
