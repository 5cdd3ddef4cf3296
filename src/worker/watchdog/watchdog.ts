// Turns a step that loops for ever into a crash, so that the poison record search can find its cause.
// - Only the CPU time of the node's main thread counts, so a stopped process or a stalled machine is not a hang.
// - The search takes several crashes. So after one hang of the full limit, the next ones are cut short.
// - The crash that gets a record rejected always takes the full limit, so a slow record is never taken for a loop.
// The watchdog runs outside the node's thread: in the run's process for a local node, and otherwise in its own thread.
import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import type { HangLimit } from './client.js';

export const CHECK_MS = 1_000;
const SHORT_LIMIT_MS = 1_500;
/** For how long after a hang the limit is short. */
const SEARCH_MS = 120_000;
/** The unit of the times in /proc. */
const TICK_MS = 10;

export interface WatchedNode {
  /** The CPU time of the node's main thread, where the system reports it. */
  cpuMs(): number | undefined;
  /** Asks for an answer from the node's event loop. */
  ping(): void;
  kill(reason: string): void;
  /** A file whose time is that of the last hang. It outlasts the process that hung. */
  hangFile: string;
}

/** A process's main thread, where the system reports on it. Waiting for a core or the disk is not being asleep. */
export function mainThreadOf(pid: number): { cpuMs: number; isAsleep: boolean } | undefined {
  try {
    const fields = readFileSync(`/proc/${pid}/task/${pid}/stat`, 'utf8').split(') ').at(-1)!.split(' ');
    const [user, system] = fields.slice(11, 13).map(Number);
    return { cpuMs: TICK_MS * (user! + system!), isAsleep: fields[0] === 'S' };
  } catch {
    return undefined;
  }
}

export const mainThreadCpuMs = (pid: number): number | undefined => mainThreadOf(pid)?.cpuMs;

export class Watchdog {
  private limit: HangLimit | undefined;
  private lastCpuMs = 0;
  /** The CPU time since a ping that has no answer yet. */
  private unansweredMs: number | undefined;

  constructor(private readonly node: WatchedNode) {}

  /** The node has answered a ping, or its limit has changed. */
  onAnswer(limit: HangLimit | undefined): void {
    this.limit = limit;
    this.unansweredMs = undefined;
  }

  /** Checks the node. Call this every `CHECK_MS`. */
  check(): void {
    const { node, limit } = this;
    if (!limit) return;
    const cpuMs = node.cpuMs() ?? this.lastCpuMs + CHECK_MS;
    // After a pause of the watchdog itself, an answer may be waiting unread.
    const usedMs = Math.min(CHECK_MS, cpuMs - this.lastCpuMs);
    this.lastCpuMs = cpuMs;
    if (this.unansweredMs !== undefined) return this.killIfHung((this.unansweredMs += usedMs), limit);
    // An idle node is left asleep.
    if (usedMs <= TICK_MS) return;
    this.unansweredMs = 0;
    node.ping();
  }

  private killIfHung(spentMs: number, { limitMs, isLastAttempt }: HangLimit): void {
    if (spentMs >= limitMs) this.recordHang(isLastAttempt);
    else if (spentMs < SHORT_LIMIT_MS || isLastAttempt || !this.hasHungLately()) return;
    this.limit = undefined;
    this.node.kill(`a step has kept its thread busy for ${Math.round(spentMs / 1_000)} s without a break`);
  }

  private recordHang(endsSearch: boolean): void {
    try {
      if (endsSearch) rmSync(this.node.hangFile, { force: true });
      else writeFileSync(this.node.hangFile, '');
    } catch {
      // Without the file, the search is only slower.
    }
  }

  private hasHungLately(): boolean {
    const mtimeMs = statSync(this.node.hangFile, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    return Math.abs(Date.now() - mtimeMs) < SEARCH_MS;
  }
}
