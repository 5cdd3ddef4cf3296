import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram, freePort, ROOT, tempDir } from './basics.js';
import { makeCertificates } from './certificates.js';
import { fleet } from './hosts-fleet.js';

const PASSWORD = 'trial-password';
const RUNNING = /mosquitto version \S+ running/;

function startMosquittoOn(host, folder, config) {
  // Started by root, it would become a user that cannot read the folder.
  writeFileSync(join(folder, 'mosquitto.conf'), `user root\n${config}`);
  return host.start(findProgram('mosquitto'), ['-c', join(folder, 'mosquitto.conf')], RUNNING);
}

/**
 * Starts Mosquitto with the files in deploy/mosquitto, whose folders alone are changed. Gives the `cluster` that uses it,
 * and what an outside client needs: `ca` and `urlFor(user)`.
 */
export async function startDeployedBroker(host) {
  const folder = tempDir();
  const deployed = (name) => readFileSync(join(ROOT, 'deploy/mosquitto', name), 'utf8');
  const write = (name, text) => writeFileSync(join(folder, name), text, { mode: 0o600 });
  const { files, pem } = makeCertificates(folder, [host.address, '127.0.0.1']);
  mkdirSync(join(folder, 'certs'));
  write('certs/broker.crt', pem.serverCert);
  write('certs/broker.key', pem.serverKey);
  write('password', PASSWORD);
  write('freshet.acl', deployed('freshet.acl'));
  write('freshet.passwords', ['freshet', 'sensor', 'reader'].map((user) => `${user}:${PASSWORD}\n`).join(''));
  execFileSync('mosquitto_passwd', ['-U', join(folder, 'freshet.passwords')]);
  await startMosquittoOn(
    host,
    folder,
    deployed('freshet.conf').replace(/\/(etc|var\/lib)\/mosquitto/g, folder),
  );

  const port = await host.expose(8883);
  const login = ['--ca', files.ca, '--username', 'freshet', '--password-file', join(folder, 'password')];
  return {
    cluster: fleet(['--broker', `mqtts://${host.address}:8883`, ...login]),
    ca: pem.ca,
    urlFor: (user) => `mqtts://${user}:${PASSWORD}@127.0.0.1:${port}`,
  };
}

/** Starts a gateway's own broker, and gives the URL at which the test reaches it. */
export async function startLocalBroker(host) {
  await startMosquittoOn(
    host,
    tempDir(),
    'listener 1883 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n',
  );
  return `mqtt://127.0.0.1:${await host.expose(1883)}`;
}

/** Starts a run on a host, with its dashboard in the test's reach. */
export async function runOn(host, cluster, file, nodes, args = []) {
  const port = await freePort();
  await host.expose(port, port);
  return cluster.run(file, nodes, ['--http', `${port}`, ...args], host);
}
