import { type Clock, within } from '../platform/clock.js';
import { messageOf } from '../platform/errors.js';
import { Throttle } from '../platform/throttle.js';
import type { RejectedSample } from '../protocol/status.js';
import type { Publisher } from '../api/context.js';
import type { FirstExceptions } from './exceptions.js';
import { preview } from './preview.js';

const MAX_PAYLOAD_BYTES = 1_024;
const MAX_TEXT = 1_000;
/** What is kept for the broker while it is out of reach. Later rejections are not published. */
const MAX_UNPUBLISHED = 10_000;
/** A lost uplink must not stall a region that can do without it. */
const PATIENCE_MS = 2_000;
const SAMPLES_A_SECOND = 5;

/** A message is shown as it came, and any other tuple as JSON. */
function describe(value: unknown): Pick<RejectedSample, 'topic' | 'payload' | 'truncated'> {
  const { topic, sensor, payload } = Object(value) as Record<string, unknown>;
  const bytes = [payload, value].find((given) => given instanceof Uint8Array);
  let isCut = false;
  const shown =
    bytes ??
    Buffer.from(typeof value === 'string' ? value : JSON.stringify(preview(value, () => (isCut = true))));
  return {
    topic: [topic, sensor].find((given) => typeof given === 'string')?.slice(0, MAX_TEXT) ?? '',
    payload: Buffer.from(shown.subarray(0, MAX_PAYLOAD_BYTES)).toString('base64'),
    ...((isCut || shown.length > MAX_PAYLOAD_BYTES) && { truncated: true }),
  };
}

/** Tells people of rejections as they happen: on the `rejected` topic, in the status and in the log. */
export class Rejections {
  private readonly samples: Throttle;
  private unpublished = 0;

  constructor(
    private readonly topic: string,
    private readonly clock: Clock,
    private readonly publisher: Publisher,
    private readonly exceptions: FirstExceptions,
    private readonly onSample: (sample: RejectedSample) => void,
    private readonly warn: (message: string) => void,
  ) {
    this.samples = new Throttle(clock, SAMPLES_A_SECOND, 1_000);
  }

  /** Resolves when the broker has it, or is not expected to take it soon. */
  async announce(step: string, value: unknown, cause: unknown): Promise<void> {
    const first = cause instanceof Error && this.exceptions.describe(step, cause);
    if (first) this.warn(`${step}: ${first}; see \`freshet rejected list\` for this one and any more`);
    const rejection = { reason: messageOf(cause).slice(0, MAX_TEXT), ...describe(value), step };
    if (this.samples.admits()) this.onSample({ time: this.clock.now(), ...rejection });
    if (this.unpublished >= MAX_UNPUBLISHED) return;
    this.unpublished++;
    const published = this.publisher
      .publish([{ topic: this.topic, payload: JSON.stringify(rejection) }])
      .catch(() => {})
      .then(() => void this.unpublished--);
    if (this.publisher.connected) await within(this.clock, PATIENCE_MS, published, Error).catch(() => {});
  }
}
