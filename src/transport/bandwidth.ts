// Estimates a path's bandwidth from how long messages occupy its narrowest link. There are three kinds of evidence:
// - Under a standing queue, the delivery rate is the bandwidth, as in BBR (Cardwell and others, 2016). It sets a ceiling.
// - A large message that travels alone takes longer than a small one. This finds a slow link before it is full, but it
//   overrates a token bucket, which lets bursts through. So it never lifts the ceiling.
// - A train of padding is long enough to empty a bucket, and can lift the ceiling.
import { bytesPerMs } from '../model/link.js';
import { sum } from '../platform/collections.js';

/** The bytes that the narrowest link carried in some time. */
export interface Crossing {
  bytes: number;
  ms: number;
}

/** A smaller message crosses too quickly to time, unless it is queued. */
export const SIZEABLE_BYTES = 4 * 2 ** 10;
/** Above this, timings show how busy the machines are, and not the link. */
const MAX_MBPS = 100;
/** The median is taken over `most` crossings, or on a slow link over the fewest that last for `ms`. */
const MEDIAN_OF = { least: 3, most: 9, ms: 1_000 };
/** A queue stands once it has lasted this long, and holds this much. */
const STANDING = { crossings: 3, ms: 700, waitMs: 200, waitingMessages: 2.5 };
/** A crossing that took this many times as long as any other met a stall. */
const STALL_FACTOR = 2;
/** A poll is no larger than this. Behind a segment, it is no evidence of its own. */
const POLL_BYTES = 128;
/** Rates within this factor of each other differ by noise, and are averaged. */
const NOISE_FACTOR = 1.25;
const SMOOTHING = 1 / 8;
/** The time that each part of a train takes at the ceiling's rate. */
const TRAIN = { partsMs: [250, 150], maxPartBytes: 256 * 2 ** 10, decisiveRise: 3 };
/** The traffic between two trains, as a multiple of a train's size: if single messages have got quicker, and otherwise. */
const TRAIN_SPACING = { quicker: 10, otherwise: 100 };

const mbpsOf = (...crossings: Crossing[]): number =>
  sum(crossings, ({ bytes }) => bytes) /
  Math.max(
    0,
    sum(crossings, ({ ms }) => ms),
  ) /
  bytesPerMs(1);

function append(crossings: Crossing[], { bytes, ms }: Crossing, joinsLast: boolean): void {
  const last = joinsLast ? crossings.pop() : undefined;
  crossings.push({ bytes: bytes + (last?.bytes ?? 0), ms: ms + (last?.ms ?? 0) });
}

/** Drops the oldest crossings while `least` remain, and last for `ms`. */
function trim(crossings: Crossing[], least: number, ms: number): void {
  while (crossings.length > least && sum(crossings, (each) => each.ms) - crossings[0]!.ms >= ms)
    crossings.shift();
}

function smoothed(estimate: number | undefined, mbps: number): number {
  if (mbps > MAX_MBPS) return Infinity;
  const isNoise = estimate !== undefined && Math.max(mbps / estimate, estimate / mbps) < NOISE_FACTOR;
  return isNoise ? estimate + SMOOTHING * (mbps - estimate) : mbps;
}

export class BandwidthEstimator {
  /** There is a standing queue. */
  saturated = false;
  private ceiling = Infinity;
  /** What large messages have shown since the last standing queue. */
  private apparent: number | undefined;
  private large: Crossing[] = [];
  /** The latest crossings since the link was last free. */
  private queued: Crossing[] = [];
  private lastTrain = { atBytes: -Infinity, apparent: 0 };

  /** Infinite if no limit has shown. */
  get mbps(): number {
    return Math.min(this.ceiling, this.apparent ?? Infinity);
  }

  /** The link was free before the next crossing, or that is not known. */
  endQueue(): void {
    this.queued.length = 0;
    this.saturated = false;
  }

  /** `waitMs` is how long the message took beyond the base delay. */
  addQueued(crossing: Crossing, waitMs: number): void {
    const { queued } = this;
    append(queued, crossing, crossing.bytes <= POLL_BYTES);
    if (waitMs < STANDING.waitMs) return trim(queued, STANDING.crossings, 0);
    trim(queued, STANDING.crossings, STANDING.ms);
    const ms = sum(queued, (each) => each.ms);
    const [longest = 0, second = 0] = queued.map((each) => each.ms).sort((a, b) => b - a);
    const stands =
      queued.length >= STANDING.crossings &&
      ms >= STANDING.ms &&
      waitMs >= (STANDING.waitingMessages * ms) / queued.length &&
      longest <= STALL_FACTOR * second;
    if (!stands) return;
    this.ceiling = smoothed(this.saturated ? this.ceiling : undefined, mbpsOf(...queued));
    this.saturated = this.ceiling < Infinity;
    this.forgetLarge();
    this.lastTrain.apparent = 0;
  }

  /** With `continues`, it was sent together with the one before, and a relay may have passed both on at once. */
  addLarge(crossing: Crossing, continues: boolean): void {
    const { large } = this;
    if (this.saturated) return;
    append(large, crossing, continues);
    if (large.length > MEDIAN_OF.most) large.shift();
    trim(large, MEDIAN_OF.least, MEDIAN_OF.ms);
    if (large.length < MEDIAN_OF.least) return;
    const rates = large.map((each) => mbpsOf(each)).sort((a, b) => a - b);
    this.apparent = smoothed(this.apparent, rates[rates.length >> 1]!);
  }

  /** All that was delivered over some seconds. The bandwidth is no less. */
  addThroughput(crossing: Crossing): void {
    const mbps = mbpsOf(crossing);
    if (mbps < NOISE_FACTOR * this.mbps) return;
    this.ceiling = Infinity;
    this.forgetLarge();
  }

  /** The sizes of the two parts of a train, if one is due. Traffic pays for trains, so an idle link has none. */
  takeTrain(sentBytes: number): number[] {
    const { ceiling, apparent, lastTrain } = this;
    if (ceiling === Infinity || this.saturated || (apparent ?? Infinity) < NOISE_FACTOR * ceiling) return [];
    const parts = TRAIN.partsMs.map((ms) =>
      Math.min(TRAIN.maxPartBytes, Math.ceil(ms * bytesPerMs(ceiling))),
    );
    const isQuicker = (apparent ?? 0) > NOISE_FACTOR * lastTrain.apparent;
    const spacing = isQuicker ? TRAIN_SPACING.quicker : TRAIN_SPACING.otherwise;
    if (lastTrain.atBytes === -Infinity && !isQuicker) lastTrain.atBytes = sentBytes;
    if (sentBytes - lastTrain.atBytes < spacing * sum(parts, (bytes) => bytes)) return [];
    this.lastTrain = { atBytes: sentBytes, apparent: apparent ?? 0 };
    return parts;
  }

  /** A bucket speeds up the first part, and a relay that joins messages the second, so the lower rate counts. */
  addTrain(first: Crossing, second: Crossing): void {
    const mbps = Math.min(mbpsOf(second), mbpsOf(first, second));
    if (mbps < NOISE_FACTOR * this.ceiling) return;
    // A train that was far too short for the link gives no usable figure.
    this.ceiling = mbps > TRAIN.decisiveRise * this.ceiling ? Infinity : mbps;
    this.lastTrain.apparent = 0;
  }

  private forgetLarge(): void {
    this.large = [];
    this.apparent = undefined;
  }
}
