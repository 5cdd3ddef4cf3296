import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { LOOK_MS, mainThreadCpuMs, Watchdog } from '../../worker/watchdog/watchdog.js';
import { backoffMs, type Cancel, every, systemClock } from '../../platform/clock.js';
import type { Logger } from '../../platform/logger.js';
import type { FromLocalNode, LocalNodeOrder, ToLocalNode } from './local-node.js';
import { tether } from './tether.js';

const ENTRY = new URL('./local-node.js', import.meta.url);
const FIRST_RESTART_MS = 20;
/** A process that has lived this long is restarted without delay. */
const STEADY_MS = 5_000;
const STOP_MS = 3_000;
const HANG_CHECK_MS = 10_000;
const CHECKS_BEFORE_KILL = 6;

export interface SupervisorHost {
  log: Logger;
  /** Standard output is kept for JSON, so what a topology prints goes to standard error. */
  keepStdout: boolean;
  hangFile: string;
  isGivenUp(): boolean;
  onExit(reason: string): void;
  onFatal(message: string): void;
}

function describeExit(code: number | null, signal: NodeJS.Signals | null): string {
  const ending = `its process ended with ${signal ?? `status ${code}`}`;
  // LMDB maps its file into memory, so a page that is missing gives a signal and no error.
  return signal === 'SIGBUS'
    ? `${ending}: the data.mdb of an embedded table may be cut short or unreadable`
    : ending;
}

/** Keeps one local node's process alive. */
export class Supervisor {
  private child: ChildProcess | undefined;
  private failures = 0;
  private hungChecks = 0;
  private cancelRestart: Cancel | undefined;
  private readonly cancelChecks: Cancel;
  private stopping = false;

  constructor(
    private order: LocalNodeOrder,
    private readonly host: SupervisorHost,
  ) {
    this.cancelChecks = every(systemClock, HANG_CHECK_MS, () => this.killIfHung());
    this.spawn();
  }

  setLinks(links: LocalNodeOrder['links']): void {
    this.order = { ...this.order, links };
    this.child?.send({ links } satisfies ToLocalNode, () => {});
  }

  async stop(): Promise<void> {
    const { child } = this;
    this.stopping = true;
    this.cancelRestart?.();
    this.cancelChecks();
    if (!child) return;
    const cancel = systemClock.after(STOP_MS, () => child.kill('SIGKILL'));
    child.send('stop' satisfies ToLocalNode, () => {});
    await once(child, 'exit').catch(() => {});
    cancel();
  }

  private spawn(): void {
    const { host, order } = this;
    const startedAt = systemClock.monotonic();
    const child = (this.child = fork(ENTRY, [order.node.id], {
      serialization: 'advanced',
      stdio: ['ignore', host.keepStdout ? 2 : 1, 2, 'ipc'],
      // In a process group of its own, a terminal's Ctrl-C does not reach it, and it can drain.
      detached: process.platform !== 'win32',
    }));
    tether(child, ({ message }) =>
      host.log('warn', `node ${order.node.id} may outlive a killed run: ${message}`),
    );
    let hang: string | undefined;
    const watchdog = new Watchdog({
      hangFile: host.hangFile,
      cpuMs: () => mainThreadCpuMs(child.pid!),
      ping: () => child.send('ping' satisfies ToLocalNode, () => {}),
      kill(reason) {
        hang = reason;
        host.log('error', `node ${order.node.id} is restarted: ${reason}`);
        child.kill('SIGKILL');
      },
    });
    const stopWatching = every(systemClock, LOOK_MS, () => watchdog.look());
    const onEnd = (reason: string): void => {
      stopWatching();
      if (this.child !== child) return;
      this.child = undefined;
      if (this.stopping) return;
      this.failures = systemClock.monotonic() - startedAt > STEADY_MS || hang ? 1 : this.failures + 1;
      this.cancelRestart = systemClock.after(backoffMs(this.failures, FIRST_RESTART_MS), () => this.spawn());
      host.onExit(reason);
    };
    child.on('error', (error) => onEnd(`its process failed: ${error.message}`));
    child.on('exit', (code, signal) => onEnd(hang ?? describeExit(code, signal)));
    child.on('message', (said: FromLocalNode) => {
      if ('hangTerms' in said) watchdog.hear(said.hangTerms);
      else if ('fatal' in said) host.onFatal(said.fatal);
      else host.log(said.level, said.message);
    });
    child.send(order satisfies ToLocalNode, () => {});
  }

  /** The watchdog sees only a node that spins. This is for one that is blocked or stopped. */
  private killIfHung(): void {
    this.hungChecks = this.host.isGivenUp() ? this.hungChecks + 1 : 0;
    if (this.hungChecks <= CHECKS_BEFORE_KILL) return;
    this.hungChecks = 0;
    this.child?.kill('SIGKILL');
  }
}
