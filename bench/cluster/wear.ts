// What a gateway of examples/gateways writes to its disk and sends over its uplink in a day.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ROOT, tempFile } from '../../test/support/basics.js';
import { remote } from '../../test/support/cluster.js';
import { startMosquitto } from '../../test/support/mosquitto.js';
import { outsideClient } from '../../test/support/mqtt-client.js';
import { loopback, startRelay } from '../../test/support/relay.js';
import { startCluster, type Table } from './common.js';

const EXAMPLE = join(ROOT, 'examples/gateways/topology.ts');
/**
 * Both are whole multiples of each period in play. Settling outlasts a connection's packet-size probes, which happen
 * once, and would otherwise count for every minute of the day.
 */
const SETTLE_MS = 80_000;
const MEASURE_MS = 60_000;
const DAY_MS = 86_400_000;
const SENSORS = 10;

const SETTINGS = {
  default: { flags: [], options: {} },
  frugal: {
    flags: ['--timeout-ms', '60000', '--compress'],
    options: { checkpointMs: 20_000, syncMs: 20_000 },
  },
};

/** What the process has made the kernel send to a disk, in whole pages. */
const writtenBy = (pid: number): number =>
  Number(/^write_bytes: (\d+)/m.exec(readFileSync(`/proc/${pid}/io`, 'utf8'))![1]);

async function measure(name: keyof typeof SETTINGS, rate: number): Promise<Table['rows'][number]> {
  const { flags, options } = SETTINGS[name];
  const [{ broker, cluster }, local] = [await startCluster(), await startMosquitto()];
  const uplink = await startRelay(loopback(0), loopback(broker.port));
  const sensors = await outsideClient(local.url);

  const args = ['--tags', 'gateway', '--broker', `mqtt://127.0.0.1:${uplink.port}`, ...flags];
  const { pid } = cluster.node('north', args, { env: { GATEWAY_BROKER: local.url } });
  const source = `import example from ${JSON.stringify(EXAMPLE)};
    export default { ...example, ...${JSON.stringify(options)} };`;
  await cluster.run(tempFile('topology.ts', source), [{ id: 'server' }, ...remote('north')]).ready();

  let sent = 0;
  const publish = (): void => {
    const temperature = 15 + ((++sent * 7_919) % 1_009) / 100;
    void sensors.publish(`sensors/room${sent % SENSORS}`, { temperature }).catch(() => {});
  };
  const timer = rate > 0 ? setInterval(publish, 1_000 / rate) : undefined;
  const counters = (): number[] => {
    const { up, down, packets } = uplink.traffic;
    return [writtenBy(pid) / 1e6, up / 1e6, down / 1e6, packets / 1e3];
  };
  await sleep(SETTLE_MS);
  const [before, start] = [counters(), performance.now()];
  await sleep(MEASURE_MS);
  clearInterval(timer);
  const days = (performance.now() - start) / DAY_MS;
  return [name, rate, ...counters().map((count, index) => (count - before[index]!) / days)];
}

export async function wear(): Promise<Table> {
  const names = Object.keys(SETTINGS) as (keyof typeof SETTINGS)[];
  return {
    title: "A gateway's day",
    header: [
      'Settings',
      'Readings a second',
      'Disk writes, MB',
      'Sent, MB',
      'Received, MB',
      'Packets, thousands',
    ],
    rows: await Promise.all(names.flatMap((name) => [0, 10].map((rate) => measure(name, rate)))),
  };
}
