// Machines for a trial: network namespaces on one bridge, with no route to anything else.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { onTestFailed, onTestFinished } from 'vitest';
import { startRelay } from '../../bench/cluster/relay.js';
import { findProgram, freePort, lacks, ROOT, tempDir, until } from './basics.js';

const RELAY = pathToFileURL(join(ROOT, 'dist/bench/cluster/relay.js'));

const uniqueName = () => `freshet-${randomBytes(4).toString('hex')}`;
const ip = (line) => execFileSync(findProgram('ip'), line.split(' '));
const loopback = (port) => ({ host: '127.0.0.1', port });

/** For `skipIf`. It says why. */
export function lacksNamespaces() {
  if (lacks('ip', 'tc', 'nft')) return true;
  const name = uniqueName();
  const { status, stderr } = spawnSync(findProgram('ip'), ['netns', 'add', name], { encoding: 'utf8' });
  if (status === 0) ip(`netns delete ${name}`);
  else console.warn(`Skipping trials that need network namespaces: ${stderr}`);
  return status !== 0;
}

function addNamespace() {
  const name = uniqueName();
  ip(`netns add ${name}`);
  onTestFinished(() => void ip(`netns delete ${name}`));
  return name;
}

class Host {
  dataDir = tempDir();
  namespace = addNamespace();
  /** Put before a command, to run it on this host. */
  wrapper = [findProgram('ip'), 'netns', 'exec', this.namespace];

  constructor(address) {
    this.address = address;
  }

  /** Starts a program that ends with the test, and waits until it has printed `readyText`. */
  async start(program, args, readyText) {
    const [command, ...rest] = [...this.wrapper, program, ...args];
    const child = spawn(command, rest, { stdio: ['ignore', 'pipe', 'pipe'] });
    const closed = once(child, 'close');
    const server = { log: '', kill: () => (child.kill('SIGKILL'), closed.then(() => {})) };
    for (const output of [child.stdout, child.stderr]) output.on('data', (text) => (server.log += text));
    onTestFinished(server.kill);
    onTestFailed(() => console.error(`--- ${program} on ${this.address}\n${server.log.slice(-1_500)}`));
    await until(() => readyText.test(server.log) || child.exitCode !== null);
    if (child.exitCode !== null) throw new Error(`${program} did not start:\n${server.log}`);
    return server;
  }

  relay(from, to, delayMs = 0) {
    const code = `import { startRelay } from '${RELAY}';
      await startRelay(...${JSON.stringify([from, to, delayMs])});
      console.log('relaying');`;
    return this.start(process.execPath, ['--input-type=module', '-e', code], /relaying/);
  }

  /** Lets the test reach one of this host's ports, whatever happens to its link. Gives the port to use. */
  async expose(port, outerPort) {
    const socket = { path: join(tempDir(), 'socket') };
    outerPort ??= await freePort();
    await this.relay(socket, loopback(port));
    onTestFinished((await startRelay(loopback(outerPort), socket)).close);
    return outerPort;
  }

  /** Packets vanish in both directions, and neither side is told. */
  cut() {
    const chain = (hook, match) =>
      `chain ${hook} { type filter hook ${hook} priority 0; ${match} "eth0" drop; }`;
    this.run('nft', `table inet cut {\n${chain('input', 'iifname')}\n${chain('output', 'oifname')}\n}`);
  }

  mend() {
    this.run('nft', 'delete table inet cut');
  }

  run(program, ...args) {
    const [command, ...rest] = [...this.wrapper, findProgram(program), ...args];
    execFileSync(command, rest);
  }
}

/** Gives `count` hosts that can reach each other. They go when the test ends. */
export function addHosts(count) {
  const hub = addNamespace();
  ip(`-n ${hub} link add name hub up type bridge`);
  return Array.from({ length: count }, (_, index) => {
    const host = new Host(`192.0.2.${index + 1}`);
    const [port, inside] = [`port${index}`, `-n ${host.namespace}`];
    ip(`-n ${hub} link add name ${port} type veth peer name eth0 netns ${host.namespace}`);
    ip(`-n ${hub} link set ${port} master hub up`);
    ip(`${inside} address add ${host.address}/24 dev eth0`);
    for (const device of ['lo', 'eth0']) ip(`${inside} link set ${device} up`);

    /** Limits its link in both directions. */
    host.throttle = (rate) => {
      for (const [namespace, device] of [
        [hub, port],
        [host.namespace, 'eth0'],
      ]) {
        const line = `-n ${namespace} qdisc add dev ${device} root tbf rate ${rate} burst 4k latency 1s`;
        execFileSync(findProgram('tc'), line.split(' '));
      }
    };
    return host;
  });
}
