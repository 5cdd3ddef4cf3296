// Mosquitto on a `Host`.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, tempDir } from './basics.js';
import { makeCertificates } from './certificates.js';
import { Cluster } from './cluster.js';
import type { Host } from './hosts.js';
import { runMosquitto, writePasswords } from './mosquitto.js';

const PASSWORD = 'trial-password';

/**
 * Starts Mosquitto with the files in deploy/mosquitto, changing only their folders. Returns the `broker`, the `cluster`
 * that uses it, and what an outside client needs: `ca` and `urlFor(user)`.
 */
export async function startDeployedBroker(host: Host) {
  const folder = tempDir();
  const deployed = (name: string): string => readFileSync(join(ROOT, 'deploy/mosquitto', name), 'utf8');
  const write = (name: string, text: string): void =>
    writeFileSync(join(folder, name), text, { mode: 0o600 });
  const { files, pem } = makeCertificates(folder, [host.address, '127.0.0.1']);
  mkdirSync(join(folder, 'certs'));
  write('certs/broker.crt', pem.serverCert);
  write('certs/broker.key', pem.serverKey);
  write('password', PASSWORD);
  write('freshet.acl', deployed('freshet.acl'));
  writePasswords(join(folder, 'freshet.passwords'), {
    freshet: PASSWORD,
    sensor: PASSWORD,
    reader: PASSWORD,
  });
  const config = deployed('freshet.conf').replace(/\/(etc|var\/lib)\/mosquitto/g, folder);
  const broker = await runMosquitto([config], host.wrapper);

  const port = await host.expose(8883);
  const login = ['--ca', files.ca!, '--username', 'freshet', '--password-file', join(folder, 'password')];
  return {
    broker,
    cluster: new Cluster(['--broker', `mqtts://${host.address}:8883`, ...login]),
    ca: pem.ca,
    urlFor: (user: string) => `mqtts://${user}:${PASSWORD}@127.0.0.1:${port}`,
  };
}

/** Starts a gateway's own broker, and returns the URL at which the test reaches it. */
export async function startLocalBroker(host: Host): Promise<string> {
  await runMosquitto(
    ['listener 1883 127.0.0.1', 'allow_anonymous true', 'max_queued_messages 0'],
    host.wrapper,
  );
  return `mqtt://127.0.0.1:${await host.expose(1883)}`;
}
