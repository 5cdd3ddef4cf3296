import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort, programPath, tempDir, until } from './basics.js';
import type { Host } from './hosts.js';
import { type Server, startServer } from './server.js';

function runNats(lines: string[], wrapper: string[] = []): Promise<Server> {
  const dir = tempDir();
  const file = join(dir, 'nats.conf');
  writeFileSync(file, [`jetstream { store_dir: "${dir}" }`, ...lines].join('\n'));
  const isReady = (log: string): boolean => log.includes('Server is ready');
  return startServer({ command: [...wrapper, programPath('nats-server'), '-c', file], isReady });
}

/** Starts one NATS server with MQTT on loopback. `config` is more lines for its file. */
export async function startNats(config: string[] = []): Promise<Server & { url: string }> {
  const address = `127.0.0.1:${await freePort()}`;
  const own = ['server_name: one', 'listen: "127.0.0.1:-1"', `mqtt { listen: "${address}", ack_wait: "2s" }`];
  return Object.assign(await runNats([...own, ...config]), { url: `mqtt://${address}` });
}

/** Starts a NATS cluster of one server on each host, with MQTT on port 1883. */
export async function startNatsCluster(hosts: Host[]): Promise<Server[]> {
  const routes = hosts.map(({ address }) => `"nats://${address}:6222"`).join();
  const start = ({ address, wrapper }: Host, index: number): Promise<Server> => {
    const cluster = `cluster { name: trial, listen: "${address}:6222", routes: [${routes}] }`;
    return runNats([`server_name: nats${index}`, cluster, 'mqtt { port: 1883 }'], wrapper);
  };
  const servers = await Promise.all(hosts.map(start));
  await until(() =>
    servers.some(({ log }) => /JetStream cluster new metadata leader|Self is new JetStream/.test(log)),
  );
  return servers;
}
