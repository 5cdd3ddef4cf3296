// Machines for a trial: network namespaces on one bridge, with no route to anything else.
import { execFileSync, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { freePort, lacks, programPath, ROOT, tempDir } from './basics.js';
import { onCleanup } from './cleanup.js';
import type { Cluster } from './cluster.js';
import { startProgram } from './program.js';
import { type Address, loopback, startRelay } from './relay.js';
import type { RunProcess } from './run.js';

const BUILT_KIT = pathToFileURL(join(ROOT, 'dist/test/support')).href;

const uniqueName = (): string => `freshet-${randomBytes(4).toString('hex')}`;
const ip = (line: string): void => void execFileSync(programPath('ip'), line.split(' '));
const tc = (line: string): void => void execFileSync(programPath('tc'), line.split(' '));

/** For `skipIf`. It prints the reason. */
export function lacksNamespaces(): boolean {
  if (lacks('ip', 'tc', 'nft')) return true;
  const name = uniqueName();
  const { status, stderr } = spawnSync(programPath('ip'), ['netns', 'add', name], { encoding: 'utf8' });
  if (status === 0) ip(`netns delete ${name}`);
  else console.warn(`Skipping trials that need network namespaces: ${stderr}`);
  return status !== 0;
}

function addNamespace(): string {
  const name = uniqueName();
  ip(`netns add ${name}`);
  onCleanup(() => ip(`netns delete ${name}`));
  return name;
}

export class Host {
  readonly dataDir = tempDir();
  readonly address: string;
  private readonly namespace = addNamespace();
  /** Put before a command, to run it on this host. */
  readonly wrapper = [programPath('ip'), 'netns', 'exec', this.namespace];
  private readonly bridgePort: string;

  /** `hub` is the namespace of the bridge. */
  constructor(
    private readonly hub: string,
    index: number,
  ) {
    this.address = `192.0.2.${index + 1}`;
    this.bridgePort = `port${index}`;
    ip(`-n ${hub} link add name ${this.bridgePort} type veth peer name eth0 netns ${this.namespace}`);
    ip(`-n ${hub} link set ${this.bridgePort} master hub up`);
    ip(`-n ${this.namespace} address add ${this.address}/24 dev eth0`);
    for (const device of ['lo', 'eth0']) ip(`-n ${this.namespace} link set ${device} up`);
  }

  /** Starts a relay on this host. */
  async relay(from: Address, to: Address, delayMs = 0): Promise<void> {
    const code = `import { openScope } from '${BUILT_KIT}/cleanup.js';
      import { startRelay } from '${BUILT_KIT}/relay.js';
      await openScope(() => startRelay(...${JSON.stringify([from, to, delayMs])}));
      console.log('relaying');`;
    await startProgram([...this.wrapper, process.execPath, '--input-type=module', '-e', code], /relaying/);
  }

  /** Lets the test reach a port of this host, whatever happens to the host's link. Returns the port to use. */
  async expose(port: number, outerPort = 0): Promise<number> {
    const socket = { path: join(tempDir(), 'socket') };
    await this.relay(socket, loopback(port));
    return (await startRelay(loopback(outerPort), socket)).port;
  }

  /** Starts a run on this host, with its dashboard in the test's reach. */
  async run(cluster: Cluster, file: string, nodes: object[]): Promise<RunProcess> {
    const port = await freePort();
    await this.expose(port, port);
    return cluster.run(file, nodes, ['--http', `${port}`], this);
  }

  /** Drops every packet in both directions, and tells neither side. */
  cut(): void {
    const chain = (hook: string, match: string): string =>
      `chain ${hook} { type filter hook ${hook} priority 0; ${match} "eth0" drop; }`;
    this.nft(`table inet cut {\n${chain('input', 'iifname')}\n${chain('output', 'oifname')}\n}`);
  }

  reconnect(): void {
    this.nft('delete table inet cut');
  }

  /** Limits the link in both directions, to a rate such as `256kbit`. */
  throttle(rate: string): void {
    const limit = `root tbf rate ${rate} burst 4k latency 1s`;
    tc(`-n ${this.hub} qdisc add dev ${this.bridgePort} ${limit}`);
    tc(`-n ${this.namespace} qdisc add dev eth0 ${limit}`);
  }

  private nft(rules: string): void {
    execFileSync(this.wrapper[0]!, [...this.wrapper.slice(1), programPath('nft'), rules]);
  }
}

/** Adds hosts that can reach each other. */
export function addHosts(count: number): Host[] {
  const hub = addNamespace();
  ip(`-n ${hub} link add name hub up type bridge`);
  return Array.from({ length: count }, (_, index) => new Host(hub, index));
}
