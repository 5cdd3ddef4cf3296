import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram, until } from './basics.js';

/** Starts a NATS cluster with JetStream, one server on each host, with MQTT on port 1883. */
export async function startNats(hosts) {
  const routes = hosts.map(({ address }) => `"nats://${address}:6222"`);
  const start = (host, index) => {
    const file = join(host.dataDir, 'nats.conf');
    const config = [
      `server_name: nats${index}`,
      `jetstream { store_dir: "${join(host.dataDir, 'nats')}" }`,
      `cluster { name: trial, listen: "${host.address}:6222", routes: [${routes}] }`,
      'mqtt { port: 1883 }',
    ];
    writeFileSync(file, config.join('\n'));
    return host.start(findProgram('nats-server'), ['-c', file], /Server is ready/);
  };
  const servers = await Promise.all(hosts.map(start));
  await until(() =>
    servers.some(({ log }) => /JetStream cluster new metadata leader|Self is new JetStream/.test(log)),
  );
  return servers;
}
