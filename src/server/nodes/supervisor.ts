import { type ChildProcess, fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { CHECK_MS, mainThreadCpuMs, Watchdog } from '../../worker/watchdog/watchdog.js';
import { backoffMs, type Cancel, every, systemClock } from '../../platform/clock.js';
import type { Logger } from '../../platform/logger.js';
import type { Carry } from '../../transport/shaper.js';
import type { FromLocalNode, LocalNodeConfig, ToLocalNode } from './local-node.js';

const ENTRY = new URL('./local-node.js', import.meta.url);
const FIRST_RESTART_MS = 20;
/** A process that has lived this long is restarted without delay. */
const STEADY_MS = 5_000;
const STOP_MS = 3_000;
const HANG_CHECK_MS = 10_000;
const CHECKS_BEFORE_KILL = 6;

export interface SupervisorOptions {
  log: Logger;
  /** Where the process's standard output goes. */
  output: 'stdout' | 'stderr';
  hangFile: string;
  /** Times a message that the node sends to another. */
  carry: Carry;
  /** Whether the coordinator counts the node as down although the broker is up. */
  isUnresponsive(): boolean;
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
export class ProcessSupervisor {
  private child: ChildProcess | undefined;
  private failures = 0;
  private hungChecks = 0;
  private cancelRestart: Cancel | undefined;
  private readonly cancelChecks: Cancel;
  private stopping = false;

  constructor(
    private config: LocalNodeConfig,
    private readonly options: SupervisorOptions,
  ) {
    this.cancelChecks = every(systemClock, HANG_CHECK_MS, () => this.killIfHung());
    this.spawn();
  }

  setLinks(links: LocalNodeConfig['links']): void {
    this.config = { ...this.config, links };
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
    const { options, config } = this;
    const startedAt = systemClock.monotonic();
    const child = (this.child = fork(ENTRY, [config.node.id], {
      serialization: 'advanced',
      stdio: ['ignore', options.output === 'stderr' ? 2 : 1, 2, 'ipc'],
      // Its own process group keeps a terminal's Ctrl-C from the node, so that the job can drain.
      detached: process.platform !== 'win32',
    }));
    killWithParent(child, ({ message }) =>
      options.log('warn', `node ${config.node.id} may outlive a killed run: ${message}`),
    );
    let hang: string | undefined;
    const watchdog = new Watchdog({
      hangFile: options.hangFile,
      cpuMs: () => mainThreadCpuMs(child.pid!),
      ping: () => child.send('ping' satisfies ToLocalNode, () => {}),
      kill(reason) {
        hang = reason;
        options.log('error', `node ${config.node.id} is restarted: ${reason}`);
        child.kill('SIGKILL');
      },
    });
    const stopWatching = every(systemClock, CHECK_MS, () => watchdog.check());
    const onEnd = (reason: string): void => {
      stopWatching();
      if (this.child !== child) return;
      this.child = undefined;
      if (this.stopping) return;
      this.failures = systemClock.monotonic() - startedAt > STEADY_MS || hang ? 1 : this.failures + 1;
      this.cancelRestart = systemClock.after(backoffMs(this.failures, FIRST_RESTART_MS), () => this.spawn());
      options.onExit(reason);
    };
    child.on('error', (error) => onEnd(`its process failed: ${error.message}`));
    child.on('exit', (code, signal) => onEnd(hang ?? describeExit(code, signal)));
    child.on('message', (message: FromLocalNode) => {
      if ('hangTerms' in message) watchdog.onAnswer(message.hangTerms);
      else if ('carry' in message)
        options.carry(message.to, message.bytes, () =>
          child.send({ arrived: message.carry } satisfies ToLocalNode, () => {}),
        );
      else if ('fatal' in message) options.onFatal(message.fatal);
      else options.log(message.level, message.message);
    });
    child.send(config satisfies ToLocalNode, () => {});
  }

  /** Catches a node that is blocked or suspended. The watchdog catches only a node that spins. */
  private killIfHung(): void {
    this.hungChecks = this.options.isUnresponsive() ? this.hungChecks + 1 : 0;
    if (this.hungChecks <= CHECKS_BEFORE_KILL) return;
    this.hungChecks = 0;
    this.child?.kill('SIGKILL');
  }
}
