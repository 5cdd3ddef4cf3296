// A gateway, and servers that share a checkpoint store, under a steady flow of numbered readings.
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { liveRunOf } from '../../src/server/run-record.js';
import { ROOT, tempDir, tempFile, until } from './basics.js';
import { onCleanup } from './cleanup.js';
import { freshet, jsonLines, spawnVerb } from './cli.js';
import { startMosquitto } from './mosquitto.js';
import { outsideClient } from './mqtt-client.js';

export const COUNTS = join(ROOT, 'test/fixtures/standby.ts');
export const SENSORS = ['hall/1', '..', '100%', '温度'];
const READING_MS = 25;

interface Result {
  sensor: string;
  n: number;
  count: number;
}

export async function startSite(checkpoints: string, storeEnv: NodeJS.ProcessEnv = {}) {
  const broker = await startMosquitto();
  const env = { ...storeEnv, FRESHET_KEY: randomBytes(32).toString('hex') };
  const cluster = tempFile('cluster.json', { nodes: [{ id: 'hub' }, { id: 'gateway', remote: true }] });
  spawnVerb(['node', '--name', 'gateway', '--broker', broker.url, '--data-dir', tempDir()], { env });
  const client = await outsideClient(broker.url, 'counts/out');
  const results = (): Result[] => client.json() as Result[];
  let sent = 0;
  let timer: NodeJS.Timeout | undefined;
  onCleanup(() => clearInterval(timer));

  function serve(dataDir = tempDir(), ownEnv: NodeJS.ProcessEnv = {}) {
    const flags = ['--broker', broker.url, '--cluster', cluster, '--checkpoints', checkpoints, '--http', '0'];
    const process = spawnVerb(['serve', '--data-dir', dataDir, ...flags], { env: { ...env, ...ownEnv } });
    const url = () => liveRunOf({ dataDir, name: '_server' })?.http;
    return Object.assign(process, {
      dataDir,
      verb: (...args: string[]) => freshet([...args, '--data-dir', dataDir, '--json'], { env }),
      get: async (path: string) => fetch((await until(url)) + path),
      isOpen: () => until(url),
      /** Waits until it has said so this many times. */
      standsBy: (leader: { dataDir: string }, times = 1) =>
        process.started(
          (output) => output.split(`the leader is the server of ${leader.dataDir}`).length > times,
        ),
    });
  }

  return {
    serve,
    results,
    startReadings() {
      const next = () => ({ sensor: SENSORS[sent % SENSORS.length], n: sent++ });
      timer = setInterval(() => void client.publish('counts/in', next()).catch(() => {}), READING_MS);
    },
    /** Resolves once a reading that is sent from now on has given its result. */
    async flows() {
      const from = sent;
      await until(() => results().some(({ n }) => n >= from + SENSORS.length));
    },
    /** Ends the readings, and gives what is wrong with their results and with the state that `server` has. */
    async audit(server: ReturnType<typeof serve>) {
      clearInterval(timer);
      await until(() => results().some(({ n }) => n === sent - 1));
      const seen = new Set(results().map(({ n }) => n));
      const countAt = (n: number): number => Math.floor(n / SENSORS.length) + 1;
      const listed = jsonLines((await server.verb('state', 'list', 'counts', 'count')).stdout) as {
        value: Result;
      }[];
      return {
        lost: sent - seen.size,
        miscounted: results().filter(({ n, count }) => count !== countAt(n)),
        uncounted: sent - listed.reduce((sum, { value }) => sum + value.count, 0),
      };
    },
  };
}

export const FLAWLESS = { lost: 0, miscounted: [], uncounted: 0 };
