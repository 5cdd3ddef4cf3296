// Deploys sites to a server, and sends them readings.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { findServer, sendCommand } from '../../src/server/client.js';
import { bundleTopology } from '../../src/server/topology-file.js';
import { ROOT, tempFile, until } from '../../test/support/basics.js';
import { outsideClient } from '../../test/support/mqtt-client.js';
import type { ServeProcess } from '../../test/support/serve.js';

const TOPOLOGY = JSON.stringify(join(ROOT, 'bench/serve/topology.ts'));
const SETTINGS = { selection: 'mmkp', algorithm: 'dagstar', replan: true } as const;
const SENSORS = 10;

/** `more` is added to the topology's file. */
export async function deploySite(server: ServeProcess, name: string, more = ''): Promise<void> {
  const code = `import { site } from ${TOPOLOGY};\nexport default site('${name}');\n${more}`;
  const { source, bundle } = await bundleTopology(tempFile(`${name}.ts`, code));
  await sendCommand(findServer(server.dataDir), 'deploy', { source, bundle, settings: SETTINGS });
}

/** Sends readings to the sites in turn while `work` runs, and then waits for a result for each. */
export async function withReadings<T>(
  server: ServeProcess,
  { sites, rate }: { sites: string[]; rate: number },
  work: () => Promise<T>,
): Promise<{ value: T; sent: number; results: number }> {
  const client = await outsideClient(server.brokerUrl, 'results/#');
  const start = performance.now();
  const done = new AbortController();
  let sent = 0;
  const sending = (async () => {
    for (; !done.signal.aborted; await sleep(5)) {
      for (; sent < ((performance.now() - start) * rate) / 1_000; sent++) {
        const sensor = Math.floor(sent / sites.length) % SENSORS;
        const reading = [{ bn: `sensor${sensor}/`, n: 'temperature', t: 1e9 + sent, v: 20 + (sent % 7) }];
        void client.publish(`${sites[sent % sites.length]}/readings`, reading);
      }
    }
  })();
  const value = await work().finally(() => done.abort());
  await sending;
  await until(() => client.messages.length >= sent);
  return { value, sent, results: client.messages.length };
}
