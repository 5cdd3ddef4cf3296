// `freshet run` in a child process: starting it, reading its status, and making it fail.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Status } from '../../src/protocol/status.js';
import type { RunRecord } from '../../src/server/run-record.js';
import { tempDir, tempFile } from './basics.js';
import { onCleanup } from './cleanup.js';
import { type VerbOptions, VerbProcess } from './cli.js';

const TIMEOUT_MS = 120_000;

/** Each status costs both processes CPU time, so a long wait asks less often. */
const pollMs = (waitedMs: number): number => Math.min(25 + waitedMs / 20, 100);

export interface RunOptions extends VerbOptions {
  /** Default: a new temporary folder. */
  dataDir?: string;
}

/** A run whose broker and dashboard listen on any free ports, unless `args` name some. */
export class RunProcess extends VerbProcess {
  readonly dataDir: string;
  private found: RunRecord | undefined;

  constructor(file: string, args: string[], { dataDir = tempDir(), ...options }: RunOptions) {
    const anyPort = (flag: string, ...alternatives: string[]): string[] =>
      [flag, ...alternatives].some((name) => args.includes(name)) ? [] : [flag, '0'];
    const ports = [...anyPort('--port', '--broker'), ...anyPort('--http')];
    super(['run', file, '--data-dir', dataDir, ...ports, ...args], options);
    this.dataDir = dataDir;
  }

  /** Known once the run has given a status, as `httpUrl` is. */
  get brokerUrl(): string {
    return this.record().broker[0]!;
  }

  get httpUrl(): string {
    return this.record().http!;
  }

  async status(): Promise<Status> {
    return (await (await fetch(`${this.httpUrl}/api/status`)).json()) as Status;
  }

  /** Polls the status until `holds` is true of it, and returns that status. */
  async until(holds: (status: Status) => unknown, timeoutMs = TIMEOUT_MS): Promise<Status> {
    for (const start = performance.now(); ; await sleep(pollMs(performance.now() - start))) {
      const status = await this.status().catch(() => undefined);
      if (status && holds(status)) return status;
      if (this.hasExited) throw new Error(`the run has ended: ${this.stderr}`);
      if (performance.now() - start > timeoutMs)
        throw new Error(`still waiting for ${holds.toString()}: ${JSON.stringify(status)}`);
    }
  }

  ready(): Promise<Status> {
    return this.until(({ ready }) => ready);
  }

  /** The process ids of the run and its nodes, which must all be local. */
  async pids(): Promise<number[]> {
    return [...new Set([this.pid, ...(await this.status()).nodes.flatMap(({ pid }) => pid ?? [])])];
  }

  /** Signals a local node, and returns its process id. */
  async signalNode(id: string, signal: NodeJS.Signals): Promise<number> {
    const { pid } = (await this.status()).nodes.find((node) => node.id === id && !node.remote)!;
    process.kill(pid!, signal);
    return pid!;
  }

  /** Stops a local node with SIGSTOP, and returns the function that lets it continue. */
  async freezeNode(id: string): Promise<() => void> {
    const pid = await this.signalNode(id, 'SIGSTOP');
    let isFrozen = true;
    const thaw = (): void => {
      process.off('exit', thaw);
      try {
        if (isFrozen) process.kill(pid, 'SIGCONT');
      } catch {
        // The run has given the node up and replaced it.
      }
      isFrozen = false;
    };
    // A frozen node cannot notice that its run has ended, so it would stay for ever.
    process.once('exit', thaw);
    onCleanup(thaw);
    return thaw;
  }

  /** Kills the run and its nodes, so that none of them sees another end. */
  async killWithNodes(): Promise<void> {
    const pids = await this.pids();
    for (const signal of ['SIGSTOP', 'SIGKILL']) for (const pid of pids) process.kill(pid, signal);
    await this.exited;
  }

  private record(): RunRecord {
    const folder = join(this.dataDir, this.command.includes('--simulate') ? 'simulated' : '');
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

/** Starts a run for the current scope, and does not wait for it. */
export const spawnRun = (file: string, args: string[] = [], options: RunOptions = {}): RunProcess =>
  new RunProcess(file, args, options).killAtCleanup();

/** Starts a run for the current scope, and resolves when it is ready. */
export async function startRun(file: string, args?: string[], options?: RunOptions): Promise<RunProcess> {
  const run = spawnRun(file, args, options);
  await run.ready();
  return run;
}

/**
 * The flags for local nodes with a long time-out, for a test that a recovery would upset: a stall of a busy
 * machine then does not count as a node's death. The status of such nodes is up to 3 s old.
 */
export function patientCluster(nodes: object[] = [{ id: 'edge' }, { id: 'fog' }, { id: 'cloud' }]): string[] {
  const cluster = { nodes: nodes.map((node) => ({ ...node, timeoutMs: 15_000 })) };
  return ['--cluster', tempFile('cluster.json', cluster)];
}

/** The messages that a run's sources have accepted since it began. */
export const takenIn = ({ tasks }: Status): number =>
  tasks.reduce((sum, { kind, received }) => sum + (kind === 'source' ? received : 0), 0);
