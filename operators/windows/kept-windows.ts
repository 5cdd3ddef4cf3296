// Closed windows that late data may still amend. They are in map and list state, so the cost of a tuple or a
// checkpoint does not grow with their number.
import type { ListState, MapState, NamedState, OperatorContext } from 'freshet';
import { endOfGrace } from '../devices.js';
import type { WindowAssigner, Window } from './assigner.js';

/** Revisions are gathered for this long, so a backlog gives each window at most one in that time. */
const REVISE_EVERY_MS = 1_000;

/** The current key's kept windows, by the name that their assigner gives them. */
export class KeptWindows {
  /** Fires when `takeUnsent` should be called. */
  readonly revisionTimer: NamedState<never>;
  /** Fires when `takeExpired` should be called. */
  readonly expiryTimer: NamedState<never>;
  private readonly windows: MapState<Window>;
  /** Both queues may name a window that has since been reopened. */
  private readonly unsent: ListState<string>;
  private readonly expiries: ListState<[name: string, expiresAt: number]>;

  constructor(
    private readonly ctx: OperatorContext,
    private readonly assigner: WindowAssigner,
    private readonly keepMs: number,
  ) {
    this.revisionTimer = ctx.state.named('revise');
    this.expiryTimer = ctx.state.named('expire');
    this.windows = ctx.state.map('kept');
    this.unsent = ctx.state.list('unsent');
    this.expiries = ctx.state.list('expiries');
  }

  get(name: string): Window | undefined {
    return this.windows.get(name);
  }

  remove(window: Window): void {
    this.windows.delete(this.assigner.nameOf(window));
  }

  /** Keeps a window whose result has been emitted. */
  keep(window: Window): void {
    const name = this.assigner.nameOf(window);
    window.expiresAt = this.ctx.now + this.keepMs;
    this.windows.set(name, window);
    if (this.expiries.length === 0) this.expiryTimer.wakeAt(window.expiresAt);
    this.expiries.push([name, window.expiresAt]);
  }

  /** Keeps a window whose result is still to be sent. */
  keepUnsent(window: Window): void {
    const name = this.assigner.nameOf(window);
    window.expiresAt = undefined;
    this.windows.set(name, window);
    if (this.unsent.length === 0) this.revisionTimer.wakeAt(this.ctx.now + REVISE_EVERY_MS);
    this.unsent.push(name);
  }

  /** In order of time. */
  takeUnsent(): Window[] {
    const names = new Set(this.unsent);
    this.unsent.clear();
    const windows = [...names].flatMap((name) => this.windows.get(name) ?? []);
    for (const window of windows) this.remove(window);
    return windows.sort((a, b) => a.start - b.start);
  }

  /** No window expires right after a restart, since the broker may still hold readings for it. */
  takeExpired(): Window[] {
    const { now, listeningSince } = this.ctx;
    const expired: Window[] = [];
    for (let next; (next = this.expiries.first()); this.expiries.shift()) {
      const [name, expiresAt] = next;
      const dueAt = Math.max(expiresAt, endOfGrace(listeningSince, this.keepMs));
      if (dueAt > now) {
        this.expiryTimer.wakeAt(dueAt);
        break;
      }
      const window = this.windows.get(name);
      if (window?.expiresAt !== expiresAt) continue;
      this.windows.delete(name);
      expired.push(window);
    }
    return expired;
  }
}
