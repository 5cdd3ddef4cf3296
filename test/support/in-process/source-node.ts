import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { Meter } from '../../../src/platform/metrics/meter.js';
import { runSource } from '../../../src/worker/logs/source-runner.js';
import { SourceLog } from '../../../src/worker/logs/source-log.js';
import { systemClock } from '../../../src/platform/clock.js';
import { randomName, systemRandom } from '../../../src/platform/random.js';
import { DiskFolder } from '../../../src/log/folder.js';
import { Log } from '../../../src/log/log.js';
import { testContext } from '../../../src/testing/index.js';
import { tempDir, until } from '../basics.js';

/** A way to a broker on which what clients send can be lost. */
async function lossyPathTo(url) {
  const path = { isMuted: false, isCut: false, sockets: [] };
  const server = createServer({ noDelay: true }, (client) => {
    if (path.isCut) return client.destroy();
    const broker = connect({ host: '127.0.0.1', port: Number(new URL(url).port), noDelay: true });
    client.on('data', (bytes) => path.isMuted || broker.write(bytes));
    broker.pipe(client);
    for (const socket of [client, broker]) socket.on('error', () => {});
    client.on('close', () => broker.end());
    broker.on('close', () => client.destroy());
    path.sockets.push(client, broker);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return Object.assign(path, { url: `mqtt://127.0.0.1:${server.address().port}` });
}

/** A node that runs only sources, on real logs that outlive each opening. `settings` are the broker's. */
export async function sourceNode(url, settings = {}) {
  const [storeDir, path] = [tempDir(), await lossyPathTo(url)];
  const logs = new Map();
  const values = (step = 'step') =>
    [...logs.get(step).batchesFrom(0)].flatMap(({ records }) => records.map(([value]) => value));
  const texts = (step) => values(step).map(({ payload }) => Buffer.from(payload).toString());

  async function open(source, { step = 'step', maxBytes = 2 ** 30, ...overrides } = {}) {
    const life = new AbortController();
    const opened = { warnings: [], rejected: [], letters: [], failure: undefined };
    const warn = (message) => opened.warnings.push(message);
    const folder = new DiskFolder(join(storeDir, 'logs', step));
    logs.set(step, Log.open(folder, { maxBytes, session: randomName(systemRandom), warn }));
    const broker = { urls: [path.url], ...settings };
    const surroundings = {
      step,
      sources: [step],
      firstName: overrides?.step ?? step,
      formerLogIds: [],
      ...overrides,
    };
    const host = {
      clock: systemClock,
      meter: new Meter(),
      limits: { maxBytes, whenFull: 'wait' },
      context: testContext({ broker, storeDir, signal: life.signal, warn, ...surroundings }),
      warn,
      reject: async (value, reason) => {
        opened.rejected.push(reason);
        opened.letters.push(value);
      },
      onStatusChange() {},
      onFault: (message) => (opened.failure = message),
    };
    const log = new SourceLog(logs.get(step), host);
    path.isMuted = path.isCut = false;
    const closed = runSource(source, log, host).then(() => log.close());
    const stop = () => (life.abort(), closed);
    onTestFinished(stop);
    await until(() => log.connected || opened.failure);
    return Object.assign(opened, {
      log,
      folder,
      stop,
      drops: () => Object.fromEntries(host.meter.drops),
      /** From now on the broker hears no acknowledgement. */
      mute: () => (path.isMuted = true),
      /** As a killed process does, it ends without a word to the broker. */
      async crash() {
        path.isCut = true;
        for (const socket of path.sockets.splice(0)) socket.destroy();
        // A source with a full log does not read its socket, so only its keep-alive would notice the cut.
        await until(() => !log.connected || log.full);
        await stop();
      },
    });
  }
  const through = (last, step) => until(() => texts(step).includes(last) && texts(step));
  return { storeDir, open, values, texts, through };
}
