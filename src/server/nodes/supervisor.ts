import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { type Deferred, deferred } from '../../platform/async.js';
import { backoffMs, type Cancel, every, systemClock } from '../../platform/clock.js';
import type { LinkSpec } from '../../transport/links.js';
import type { Carry } from '../../transport/shaper.js';
import { CHECK_MS, mainThreadCpuMs, Watchdog } from '../../worker/watchdog/watchdog.js';
import { MarkerWatch, STALL_MS } from './marker-watch.js';
import { describeExit, forkNode } from './node-child.js';
import type {
  FromLocalNode,
  HostOrder,
  LocalNodeConfig,
  NodeListener,
  NodeProcess,
  Print,
  ToLocalNode,
} from './node-process.js';

const FIRST_RESTART_MS = 20;
/** A process that has lived this long is restarted without delay. */
const STEADY_MS = 5_000;
const STOP_MS = 3_000;
const RELEASE_MS = 10_000;
const HANG_CHECK_MS = 10_000;
const CHECKS_BEFORE_KILL = 6;
const OUTSIDE_SIGNALS = ['SIGKILL', 'SIGTERM', 'SIGINT', 'SIGHUP'];

/** The end of a node's process that nobody asked for. */
export interface Exit {
  reason: string;
  /** `crash` includes a hang. `outside` is a signal that an operator or the system may have sent. */
  cause: 'crash' | 'memory' | 'outside';
  /** On a shared node: the job whose code was running, or that was found to be leaking. */
  job?: string | undefined;
  /** False if the process ended before it could take a job. */
  hasStarted: boolean;
}

type Ending = Omit<Exit, 'hasStarted'>;

export interface SupervisorOptions extends NodeListener {
  /** What takes the lines that a job, or no job, prints. */
  output: (job?: string) => Print;
  hangFile: string;
  /** Times a message that the node sends to another. */
  carry: Carry;
  /** Whether the coordinators count the node as down although the broker is up. */
  isUnresponsive(): boolean;
  /** Whether the process is about to use up the memory that other jobs need. */
  isExhaustingMemory(pid: number): boolean;
  onExit(exit: Exit): void;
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
  private hasStarted = false;
  /** Why the present process is being killed, if it is. */
  private killed: Ending | undefined;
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
    const cancel = systemClock.after(RELEASE_MS, () =>
      this.kill({ reason: `it did not close the logs of "${job}"`, cause: 'outside' }),
    );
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

  private kill(ending: Ending): void {
    if (!this.child || this.killed) return;
    this.killed = ending;
    this.options.log('error', `node ${this.config.id} is restarted: ${ending.reason}`);
    this.child.kill('SIGKILL');
  }

  private spawn(): void {
    const { options, config } = this;
    const startedAt = systemClock.monotonic();
    const marker = config.isShared ? new MarkerWatch() : undefined;
    const print = options.output();
    const child = (this.child = forkNode(config.id, { print, markerFd: marker?.fd, log: options.log }));
    [this.killed, this.hasStarted] = [undefined, false];

    const watchdog = new Watchdog({
      hangFile: options.hangFile,
      cpuMs: () => mainThreadCpuMs(child.pid!),
      ping: () => this.send({ kind: 'ping' }),
      kill: (reason) => this.kill({ reason, cause: 'crash' }),
    });
    const stopWatching = every(systemClock, CHECK_MS, () => {
      watchdog.check();
      if (options.isExhaustingMemory(child.pid!))
        this.kill({ reason: "it was using up the machine's memory", cause: 'memory' });
    });
    marker?.watch(child.pid!, (job) => {
      const reason = `its thread was held for ${STALL_MS / 1_000} s without a break`;
      if (this.orders.size > 1) this.kill({ reason, cause: 'crash', job });
    });

    const onEnd = (how: string, signal?: string | null): void => {
      if (this.child !== child) return;
      this.child = undefined;
      stopWatching();
      const { job, error } = marker?.close() ?? {};
      for (const released of this.releases.values()) released.resolve();
      if (this.stopping) return;
      const wasSteady = systemClock.monotonic() - startedAt > STEADY_MS;
      this.failures = wasSteady || this.killed ? 1 : this.failures + 1;
      this.cancelRestart = systemClock.after(backoffMs(this.failures, FIRST_RESTART_MS), () => this.spawn());
      const ending: Ending = this.killed ?? {
        reason: error ? `${how}, on an uncaught error: ${error}` : how,
        cause: OUTSIDE_SIGNALS.includes(signal ?? '') ? 'outside' : 'crash',
      };
      // Memory is taken over a long time, so the job that ran last says nothing about it.
      options.onExit({ ...(ending.cause !== 'memory' && { job }), ...ending, hasStarted: this.hasStarted });
    };
    child.on('error', (error) => onEnd(`its process failed: ${error.message}`));
    child.on('exit', (code, signal) => onEnd(describeExit(code, signal), signal));
    child.on('message', (message: FromLocalNode) => this.receive(message, child, watchdog));
    this.send({ kind: 'start', config });
    this.send({ kind: 'links', links: this.links });
    for (const order of this.orders.values()) this.send({ kind: 'host', order });
  }

  private receive(message: FromLocalNode, child: ChildProcess, watchdog: Watchdog): void {
    const { options } = this;
    switch (message.kind) {
      case 'started':
        return void (this.hasStarted = true);
      case 'released':
        return this.releases.get(message.call)?.resolve();
      case 'log':
        return options.log(message.level, message.message, message.job);
      case 'print': {
        const print = options.output(message.job);
        for (const line of message.text.replace(/\n$/, '').split('\n')) print(line, message.stream);
        return;
      }
      case 'leak': {
        const reason = `its memory had grown to ${Math.round(message.usedBytes / 2 ** 20)} MB`;
        if (child === this.child) this.kill({ reason, cause: 'memory', job: message.job });
        return;
      }
      case 'fatal':
        return options.onFatal(message.message);
      case 'carry':
        return options.carry(message.to, message.bytes, () =>
          child.send({ kind: 'arrived', carried: message.carried } satisfies ToLocalNode, () => {}),
        );
      case 'pong':
        return watchdog.onAnswer(message.limit);
    }
  }

  /** Catches a node that is blocked or suspended. The watchdog catches only a node that spins. */
  private killIfHung(): void {
    this.hungChecks = this.options.isUnresponsive() ? this.hungChecks + 1 : 0;
    if (this.hungChecks <= CHECKS_BEFORE_KILL) return;
    this.hungChecks = 0;
    this.kill({ reason: 'it has not answered for a minute', cause: 'crash' });
  }
}
