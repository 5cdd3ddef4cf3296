import { within } from '../../platform/clock.js';
import { ensure } from '../../platform/collections.js';
import { messageOf } from '../../platform/errors.js';
import { Throttle } from '../../platform/throttle.js';
import type { JobSpec } from '../../protocol/membership.js';
import type { RejectedSample } from '../../protocol/status.js';
import { type Bundle, placeOf, urlInStacks } from '../../api/bundle.js';
import { prefixFor } from '../../api/simulated.js';
import type { WorkerContext } from '../context.js';
import { preview } from '../preview.js';

const MAX_PAYLOAD_BYTES = 1_024;
const MAX_TEXT = 1_000;
/** How many rejections may wait while the broker is out of reach. Later ones are not published. */
const MAX_UNPUBLISHED = 10_000;
/** The wait is limited, since an unreachable broker must not stall a standalone region. */
const PUBLISH_WAIT_MS = 2_000;
const SAMPLES_A_SECOND = 5;
const MAX_KINDS_A_STEP = 20;
const MAX_MESSAGE = 500;
const FRAME = /^\s+at (?:.*\()?(.*):(\d+):(\d+)\)?$/gm;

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

/** Describes the first exception of each kind. A kind is a step, a class of error and the place that threw it. */
class FirstExceptions {
  private readonly seen = new Map<string, Set<string>>();

  constructor(private readonly bundle: Bundle) {}

  /** Gives `undefined` if an exception of the same kind has been described before. */
  describe(step: string, error: Error): string | undefined {
    const kinds = ensure(this.seen, step, () => new Set<string>());
    if (kinds.size >= MAX_KINDS_A_STEP) return undefined;
    const frames = [...String(error.stack).matchAll(FRAME)];
    const url = urlInStacks(this.bundle);
    const own = frames.find(([, file]) => file === url);
    const kind = [error.name, frames[0]?.[0], own?.[0]].join();
    if (kinds.has(kind)) return undefined;
    kinds.add(kind);
    const place = placeOf(error, this.bundle);
    return `${error.name}: ${String(error.message).slice(0, MAX_MESSAGE)}${place ? ` at ${place}` : ''}`;
  }
}

/** Reports rejections as they happen: on the `rejected` topic, in the status and in the log. */
export class RejectionReporter {
  private readonly topic: string;
  private readonly exceptions: FirstExceptions;
  private readonly samples: Throttle;
  private unpublished = 0;

  constructor(
    private readonly context: WorkerContext,
    job: JobSpec,
    topology: string,
  ) {
    this.topic = `${prefixFor(job.simulated)}freshet/${topology}/rejected`;
    this.exceptions = new FirstExceptions(job.bundle);
    this.samples = new Throttle(context.clock, SAMPLES_A_SECOND, 1_000);
  }

  /** Resolves when the broker has the rejection, or is not expected to take it soon. */
  async report(step: string, value: unknown, cause: unknown): Promise<void> {
    const { clock, coordinator, platform } = this.context;
    const first = cause instanceof Error && this.exceptions.describe(step, cause);
    if (first) coordinator.warn(`${step}: ${first}; see \`freshet rejected list\` for this one and any more`);
    const rejection = { reason: messageOf(cause).slice(0, MAX_TEXT), ...describe(value), step };
    if (this.samples.admits()) coordinator.leased?.notify('rejected', { time: clock.now(), ...rejection });
    if (this.unpublished >= MAX_UNPUBLISHED) return;
    this.unpublished++;
    const published = platform.publisher
      .publish([{ topic: this.topic, payload: JSON.stringify(rejection) }])
      .catch(() => {})
      .then(() => void this.unpublished--);
    if (platform.publisher.connected) await within(clock, PUBLISH_WAIT_MS, published, Error).catch(() => {});
  }
}
