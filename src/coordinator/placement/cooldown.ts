import { backoffMs, type Clock } from '../../platform/clock.js';

const MOST_MS = 600_000;
const LEAST_CALM_MS = 60_000;

/** A wait after a move. It doubles with each move, until things have been calm for a while. */
export class Cooldown {
  private recentMoves = 0;
  private until = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly firstMs: number,
  ) {}

  get isOver(): boolean {
    return this.clock.monotonic() >= this.until;
  }

  begin(): void {
    const now = this.clock.monotonic();
    const calmMs = Math.max(LEAST_CALM_MS, 2 * this.lengthMs);
    this.recentMoves = now - this.until > calmMs ? 1 : this.recentMoves + 1;
    this.until = now + this.lengthMs;
  }

  private get lengthMs(): number {
    return backoffMs(this.recentMoves, this.firstMs, MOST_MS);
  }
}
