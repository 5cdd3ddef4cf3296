// Freshet's command line as a child process, for benchmarks and tests.
import { type ChildProcess, spawn } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RunRecord } from '../../src/server/run-record.js';
import { PACKAGE_ROOT } from '../../src/platform/installation.js';
import type { Status } from '../../src/protocol/status.js';

const cliOf = (checkout: string): string => join(checkout, 'dist/src/cli/main.js');
export const CLI = cliOf(PACKAGE_ROOT);

const POLL_MS = 25;
const PATIENCE_MS = 120_000;

export interface ProcessOptions {
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  /** A built checkout to run instead of this one. */
  checkout?: string;
  /** A command that execs the rest, such as `['taskset', '-c', '0']`. */
  wrapper?: string[];
}

export class FreshetProcess {
  stdout = '';
  stderr = '';
  /** Resolves to the exit status, or the signal, when it and its local nodes have all ended. */
  readonly exited: Promise<number | string>;
  protected hasExited = false;
  private readonly child: ChildProcess;

  constructor(
    readonly args: string[],
    { env, checkout = PACKAGE_ROOT, cwd = checkout, wrapper = [] }: ProcessOptions = {},
  ) {
    const [command, ...rest] = [...wrapper, process.execPath, cliOf(checkout), ...args];
    const child = spawn(command!, rest, {
      cwd,
      env: { ...process.env, ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    this.child = child;
    child.stdout.setEncoding('utf8').on('data', (text: string) => (this.stdout += text));
    child.stderr.setEncoding('utf8').on('data', (text: string) => (this.stderr += text));
    const kill = (): void => void child.kill('SIGKILL');
    process.once('exit', kill);
    child.once('exit', () => process.off('exit', kill));
    this.exited = new Promise((resolve) =>
      child.once('close', (code, signal) => {
        this.hasExited = true;
        resolve(code ?? signal!);
      }),
    );
  }

  get pid(): number {
    return this.child.pid!;
  }

  /** Ctrl-C. */
  stop(): Promise<number | string> {
    this.child.kill('SIGINT');
    return this.exited;
  }

  async kill(): Promise<void> {
    this.child.kill('SIGKILL');
    await this.exited;
  }
}

/** `freshet run`, on free ports. */
export class RunProcess extends FreshetProcess {
  readonly dataDir: string;
  private found: RunRecord | undefined;

  constructor(file: string, args: string[], options: ProcessOptions & { dataDir: string }) {
    const unless = (given: string[], flag: string): string[] =>
      given.some((name) => args.includes(name)) ? [] : [flag, '0'];
    const ports = [...unless(['--broker', '--port'], '--port'), ...unless(['--http'], '--http')];
    super(['run', file, '--data-dir', options.dataDir, ...ports, ...args], options);
    this.dataDir = options.dataDir;
  }

  /** These two are known once it has given a status. */
  get brokerUrl(): string {
    return this.record().broker[0]!;
  }

  get httpUrl(): string {
    return this.record().http!;
  }

  async status(): Promise<Status> {
    return (await (await fetch(`${this.httpUrl}/api/status`)).json()) as Status;
  }

  /** Polls the status until `holds` is true of it, and gives that status. */
  async until(holds: (status: Status) => unknown, patienceMs = PATIENCE_MS): Promise<Status> {
    for (const deadline = performance.now() + patienceMs; ; await sleep(POLL_MS)) {
      const status = await this.status().catch(() => undefined);
      if (status && holds(status)) return status;
      if (this.hasExited) throw new Error(`the run has ended: ${this.stderr}`);
      if (performance.now() > deadline)
        throw new Error(`still waiting for ${holds.toString()}: ${JSON.stringify(status)}`);
    }
  }

  ready(): Promise<Status> {
    return this.until(({ ready }) => ready);
  }

  /** Signals one of its local nodes, and gives that node's pid. */
  async signalNode(id: string, signal: NodeJS.Signals): Promise<number> {
    const { pid } = (await this.status()).nodes.find((node) => node.id === id && !node.remote)!;
    process.kill(pid!, signal);
    return pid!;
  }

  private record(): RunRecord {
    const folder = join(this.dataDir, this.args.includes('--simulate') ? 'simulated' : '');
    for (const name of this.found ? [] : readdirSync(folder)) {
      try {
        const record = JSON.parse(readFileSync(join(folder, name, 'run.json'), 'utf8')) as RunRecord;
        if (record.pid === this.pid) this.found = record;
      } catch {
        continue;
      }
    }
    if (!this.found) throw new Error('the run has not started yet');
    return this.found;
  }
}
