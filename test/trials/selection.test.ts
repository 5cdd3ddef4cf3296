import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import sharp from 'sharp';
import { expect, it } from 'vitest';
import { joinParts, splitPayload } from '../../src/formats/split-payload.js';
import { seededRandom } from '../../src/platform/random.js';
import { lacks, tempDir, tempFile, until } from '../support/basics.js';
import { freshet } from '../support/cli.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { patientCluster, startRun } from '../support/run.js';

const BATCH = 500;

// A message `n` stands for the sensors numbered from n.
const COUNTS = `
import { emitEach, topology } from 'freshet';
import { distinctCount, fromMqtt, toMqtt } from 'freshet/operators';
export default topology('counts', (t) => {
  const rows = t.source('in', fromMqtt('sensors/#')).pipe('rows', emitEach(({ payload }, emit) => {
    const first = Number(Buffer.from(payload));
    for (let n = first; n < first + ${BATCH}; n++) emit({ sensor: 'sensor-' + n, time: n });
  }));
  rows.pipe('free', distinctCount({ approximate: true })).sink('chosen', toMqtt({ batch: true }));
  rows.pipe('plain', distinctCount()).sink('exact', toMqtt({ batch: true }));
});`;

it('under RAM pressure a running count becomes a sketch and stays true, if its options allow that', async () => {
  const cluster = patientCluster([{ id: 'small', ramThreshold: 0.001 }]);
  const run = await startRun(tempFile('counts.ts', COUNTS), cluster);
  const client = await outsideClient(run.brokerUrl, ['freshet/counts/out/#']);
  const results = (sink) => client.json(`freshet/counts/out/${sink}`).flat();
  const inUse = ({ tasks }, step) => tasks.find(({ operator }) => operator === step).implementation;
  let sent = 0;
  const send = () => client.publish('sensors/a', String((sent += BATCH) - BATCH));

  // While the exact set is smaller than a sketch, there is nothing to gain.
  await send();
  expect(inUse(await run.until(({ nodes }) => nodes[0].overloaded), 'free')).toBe('exact');
  await until(async () => (sent < 50_000 && (await send()), inUse(await run.status(), 'free') === 'sketch'));
  for (let more = 0; more < 20; more++) await send();
  await until(() => results('chosen').length >= sent && results('exact').length >= sent);

  const counts = results('chosen');
  expect(counts).toHaveLength(sent);
  expect(counts.filter(({ time }, n) => time !== n)).toEqual([]);
  expect(counts.filter(({ value }, n) => Math.abs(value / (n + 1) - 1) > 0.03)).toEqual([]);
  expect(counts.some(({ value }, n) => value !== n + 1)).toBe(true);
  expect(counts.filter(({ value, estimate }, n) => value !== n + 1 && !estimate)).toEqual([]);
  expect(results('exact').filter(({ value }, n) => value !== n + 1)).toEqual([]);

  const status = await run.until(({ events }) => events.some(({ kind }) => kind === 'switch'));
  const message = expect.stringMatching(/^free#0 changed from exact to sketch: the load needs \d+% of /);
  expect(status.events.filter(({ kind }) => kind === 'switch')).toMatchObject([
    { node: 'small', task: 'free#0', message },
  ]);
  expect(inUse(status, 'plain')).toBe('exact');
  expect(await run.stop()).toBe(0);
  expect(run.stderr).toContain('free#0 changed from exact to sketch');
});

it('camera leaves JPEG by itself behind a link that is too slow for it', async () => {
  const nodes = [{ id: 'edge' }, { id: 'cloud' }];
  const cluster = tempFile('cluster.json', { nodes, links: [{ from: 'edge', to: 'cloud', mbps: 3 }] });
  const run = await startRun('camera', ['--simulate', '--rate', '6', '--cluster', cluster]);
  const { events } = await run.until(({ events }) => events.some(({ kind }) => kind === 'switch'));
  expect(events.find(({ kind }) => kind === 'switch').message).toMatch(/^compress#\d changed from jpeg to /);
  expect(await run.stop()).toBe(0);
});

function noise(side) {
  const random = seededRandom(side);
  const pixels = new Uint8Array(side * side * 3).map(() => (random() < 0.5 ? 0 : 255));
  return sharp(pixels, { raw: { width: side, height: side, channels: 3 } })
    .jpeg({ quality: 90 })
    .toBuffer();
}

it.skipIf(lacks('mosquitto'))(
  'camera seals frames across processes and a 2 MB cap, and rejects bad ones',
  async () => {
    const broker = await startMosquitto({ config: ['max_packet_size 2000000'] });
    const run = await startRun('camera', [
      '--broker',
      broker.url,
      '--selection',
      'fastest',
      ...patientCluster(),
    ]);
    const [FRAMES, REJECTED] = ['freshet/camera/out/frames', 'freshet/camera/rejected'];
    const client = await outsideClient(broker.url, [FRAMES, REJECTED]);
    const [small, large] = [await noise(64), await noise(1_800)];

    async function opened(parts) {
      const out = join(tempDir(), 'frame');
      const files = parts.map(({ payload }) => {
        const path = join(tempDir(), 'part');
        writeFileSync(path, payload);
        return path;
      });
      expect(await freshet(['open', ...files, '--out', out, '--data-dir', run.dataDir])).toMatchObject({
        code: 0,
      });
      return sharp(readFileSync(out)).metadata();
    }

    for (const payload of ['no image', small.subarray(0, -500), small])
      await client.publish('cameras/gate', payload);
    await client.received(2, REJECTED);
    expect(client.json(REJECTED).map(({ reason }) => reason)).toEqual([
      expect.stringContaining('not a JPEG'),
      expect.stringContaining('unusable image'),
    ]);
    expect(await opened(await client.received(1, FRAMES))).toMatchObject({ width: 64 });

    for (const part of splitPayload(large)) await client.publish('cameras/yard', part);
    expect(large.length).toBeGreaterThan(2_000_000);
    // How many parts come back depends on the codec. Joining fails until all have.
    const parts = await until(async () => {
      const received = (await client.received(2, FRAMES)).slice(1);
      return joinParts(received.map(({ payload }) => payload)) && received;
    });
    expect(await opened(parts)).toMatchObject({ width: 1_800 });

    const { tasks } = await run.status();
    expect(tasks.filter(({ operator }) => operator === 'compress')).toHaveLength(6);
    expect(new Set(tasks.map(({ node }) => node)).size).toBeGreaterThan(1);
    expect(await run.stop()).toBe(0);
  },
);
