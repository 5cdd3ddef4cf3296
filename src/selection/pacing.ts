// When the reasoner may switch to something faster or better. Such a switch is optional, so it must not repeat or
// come out of the blue.

export interface Conditions {
  /** Tuples a second, of the tasks that have a choice. */
  rate: number;
  /** Of the narrowest link. */
  mbps: number;
}

/** Figures within this factor of each other count as the same. */
const SAME = 1.25;
/** Conditions have settled once they have held for this long. */
const SETTLING_MS = 5_000;
/** An upgrade that is undone within `withinMs` under the same conditions has failed. After two failures, upgrades back off. */
const BACKOFF = { withinMs: 60_000, firstWaitMs: 4_000, maxWaitMs: 300_000 };

const differ = (a: number, b: number): boolean => a > b * SAME || b > a * SAME;

export class UpgradePacing {
  private current: Conditions = { rate: 0, mbps: Infinity };
  private steady = { since: 0, ...this.current };
  private link = { movedAt: -Infinity, mbps: Infinity };
  private lastUpgrade: (Conditions & { at: number }) | undefined;
  private lastDowngradeMbps = Infinity;
  private backoff = { count: 0, rate: 0, waitUntil: 0 };

  /** `isDisturbed` says that a limit is exceeded, or a backlog is being cleared. */
  observe(now: number, conditions: Conditions, isDisturbed: boolean): void {
    const { rate, mbps } = (this.current = conditions);
    const { steady } = this;
    if (rate * SAME < this.backoff.rate) this.backoff = { count: 0, rate: 0, waitUntil: 0 };
    if (differ(mbps, this.link.mbps)) this.link = { movedAt: now, mbps };
    const hasChanged = differ(rate, steady.rate) || differ(mbps, steady.mbps);
    if (hasChanged || isDisturbed || !this.allows(now)) this.steady = { since: now, ...conditions };
  }

  allows(now: number): boolean {
    return now >= this.backoff.waitUntil;
  }

  isSettled(now: number): boolean {
    return now - this.steady.since >= SETTLING_MS;
  }

  hasLinkMoved(now: number): boolean {
    return now - this.link.movedAt < SETTLING_MS;
  }

  onUpgrade(now: number): void {
    this.lastUpgrade = { at: now, ...this.current };
  }

  onDowngrade(now: number): void {
    const { lastUpgrade, lastDowngradeMbps } = this;
    const { rate, mbps } = this.current;
    [this.lastUpgrade, this.lastDowngradeMbps] = [undefined, mbps];
    if (!lastUpgrade || now - lastUpgrade.at > BACKOFF.withinMs || rate > lastUpgrade.rate * SAME) return;
    // A link that falls back to where it was last time had only seemed to recover.
    if (mbps * SAME < lastUpgrade.mbps && differ(mbps, lastDowngradeMbps)) return;
    const count = now - this.backoff.waitUntil > 2 * BACKOFF.maxWaitMs ? 1 : this.backoff.count + 1;
    const waitMs = count < 2 ? 0 : Math.min(BACKOFF.maxWaitMs, BACKOFF.firstWaitMs * 4 ** (count - 2));
    this.backoff = { count, rate, waitUntil: now + waitMs };
  }
}
