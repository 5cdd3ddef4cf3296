import { type ChildProcess, fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { type Deferred, deferred } from '../../platform/async.js';
import { backoffMs, type Cancel, every, systemClock } from '../../platform/clock.js';
import type { LinkSpec } from '../../transport/links.js';
import type { Carry } from '../../transport/shaper.js';
import { CHECK_MS, mainThreadCpuMs, Watchdog } from '../../worker/watchdog/watchdog.js';
import type {
  FromLocalNode,
  HostOrder,
  LocalNodeConfig,
  NodeListener,
  NodeProcess,
  ToLocalNode,
} from './node-process.js';

const ENTRY = new URL('./local-node.js', import.meta.url);
const FIRST_RESTART_MS = 20;
/** A process that has lived this long is restarted without delay. */
const STEADY_MS = 5_000;
const STOP_MS = 3_000;
const RELEASE_MS = 10_000;
const HANG_CHECK_MS = 10_000;
const CHECKS_BEFORE_KILL = 6;

/** The end of a node's process that nobody asked for. */
export interface Exit {
  reason: string;
  /** False if the process ended before it could take a job. */
  hasStarted: boolean;
}

export interface SupervisorOptions extends NodeListener {
  /** Where the process's standard output goes. */
  output: 'stdout' | 'stderr';
  hangFile: string;
  /** Times a message that the node sends to another. */
  carry: Carry;
  /** Whether the coordinators count the node as down although the broker is up. */
  isUnresponsive(): boolean;
  onExit(exit: Exit): void;
}

function describeExit(code: number | null, signal: NodeJS.Signals | null): string {
  const ending = `its process ended with ${signal ?? `status ${code}`}`;
  // LMDB maps its file into memory, so a page that is missing gives a signal and no error.
  return signal === 'SIGBUS'
    ? `${ending}: the data.mdb of an embedded table may be cut short or unreadable`
    : ending;
}

/**
 * Kills `child` if this process dies first, which a child stuck in a loop cannot notice. A shell that waits on a
 * pipe from this process does so, in far less memory than a thread. Windows ends children with their parent.
 */
function killWithParent(child: ChildProcess, onError: (error: Error) => void): void {
  if (process.platform === 'win32' || child.pid === undefined) return;
  const shell = spawn('/bin/sh', ['-c', 'read -r _ || kill -9 "$0"', String(child.pid)], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  shell.on('error', onError).unref();
  shell.stdin.on('error', () => {});
  child.once('exit', () => shell.stdin.end('\n'));
}

/** Keeps one local node's process alive: restarts it with backoff when it exits, and kills it when it hangs. */
export class ProcessSupervisor implements NodeProcess {
  private child: ChildProcess | undefined;
  /** By job. A new process is given these again. */
  private readonly orders = new Map<string, HostOrder>();
  private links: LinkSpec[] = [];
  /** The releases that the process has yet to confirm, by number. */
  private readonly releases = new Map<number, Deferred<void>>();
  private lastCall = 0;
  private killReason: string | undefined;
  private failures = 0;
  private hungChecks = 0;
  private cancelRestart: Cancel | undefined;
  private readonly cancelChecks: Cancel;
  private stopping = false;

  constructor(
    private readonly config: LocalNodeConfig,
    private readonly options: SupervisorOptions,
  ) {
    this.cancelChecks = every(systemClock, HANG_CHECK_MS, () => this.killIfHung());
    this.spawn();
  }

  host(order: HostOrder): void {
    this.orders.set(order.folder.name, order);
    this.send({ kind: 'host', order });
  }

  async release(job: string, keepSources: string[]): Promise<void> {
    this.orders.delete(job);
    if (!this.child) return;
    const [call, released] = [++this.lastCall, deferred()];
    this.releases.set(call, released);
    this.send({ kind: 'release', job, keepSources, call });
    const cancel = systemClock.after(RELEASE_MS, () => this.kill(`it did not close the logs of "${job}"`));
    await released.promise;
    this.releases.delete(call);
    cancel();
  }

  setLinks(links: LinkSpec[]): void {
    this.links = links;
    this.send({ kind: 'links', links });
  }

  async stop(): Promise<void> {
    const { child } = this;
    this.stopping = true;
    this.cancelRestart?.();
    this.cancelChecks();
    if (!child) return;
    const cancel = systemClock.after(STOP_MS, () => child.kill('SIGKILL'));
    this.send({ kind: 'stop' });
    await once(child, 'exit').catch(() => {});
    cancel();
  }

  private send(message: ToLocalNode): void {
    this.child?.send(message, () => {});
  }

  private kill(reason: string): void {
    if (!this.child || this.killReason) return;
    this.killReason = reason;
    this.options.log('error', `node ${this.config.id} is restarted: ${reason}`);
    this.child.kill('SIGKILL');
  }

  private spawn(): void {
    const { options, config } = this;
    const startedAt = systemClock.monotonic();
    const child = (this.child = fork(ENTRY, [config.id], {
      serialization: 'advanced',
      stdio: ['ignore', options.output === 'stderr' ? 2 : 1, 2, 'ipc'],
      // Its own process group keeps a terminal's Ctrl-C from the node, so that the job can drain.
      detached: process.platform !== 'win32',
    }));
    this.killReason = undefined;
    killWithParent(child, ({ message }) =>
      options.log('warn', `node ${config.id} may outlive a killed run: ${message}`),
    );
    const watchdog = new Watchdog({
      hangFile: options.hangFile,
      cpuMs: () => mainThreadCpuMs(child.pid!),
      ping: () => this.send({ kind: 'ping' }),
      kill: (reason) => this.kill(reason),
    });
    const stopWatching = every(systemClock, CHECK_MS, () => watchdog.check());
    let hasStarted = false;
    const onEnd = (reason: string): void => {
      stopWatching();
      if (this.child !== child) return;
      this.child = undefined;
      for (const released of this.releases.values()) released.resolve();
      if (this.stopping) return;
      const wasSteady = systemClock.monotonic() - startedAt > STEADY_MS;
      this.failures = wasSteady || this.killReason ? 1 : this.failures + 1;
      this.cancelRestart = systemClock.after(backoffMs(this.failures, FIRST_RESTART_MS), () => this.spawn());
      options.onExit({ reason: this.killReason ?? reason, hasStarted });
    };
    child.on('error', (error) => onEnd(`its process failed: ${error.message}`));
    child.on('exit', (code, signal) => onEnd(describeExit(code, signal)));
    child.on('message', (message: FromLocalNode) => {
      switch (message.kind) {
        case 'started':
          return void (hasStarted = true);
        case 'released':
          return this.releases.get(message.call)?.resolve();
        case 'log':
          return options.log(message.level, message.message, message.job);
        case 'fatal':
          return options.onFatal(message.message);
        case 'carry':
          return options.carry(message.to, message.bytes, () =>
            child.send({ kind: 'arrived', carried: message.carried } satisfies ToLocalNode, () => {}),
          );
        case 'pong':
          return watchdog.onAnswer(message.limit);
      }
    });
    this.send({ kind: 'start', config });
    this.send({ kind: 'links', links: this.links });
    for (const order of this.orders.values()) this.send({ kind: 'host', order });
  }

  /** Catches a node that is blocked or suspended. The watchdog catches only a node that spins. */
  private killIfHung(): void {
    this.hungChecks = this.options.isUnresponsive() ? this.hungChecks + 1 : 0;
    if (this.hungChecks <= CHECKS_BEFORE_KILL) return;
    this.hungChecks = 0;
    this.kill('it has not answered for a minute');
  }
}
