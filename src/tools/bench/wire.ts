// What the benchmark and its job send each other over MQTT. All topics lie under the job's own random name.

const DUE_BYTES = 8;

/** What precedes a message's own topic. `node` is given for one node's copy of an `onEach` source. */
export const inputPrefix = (job: string, source: string, node = '_'): string =>
  `freshet/${job}/in/${source}/${node}/`;

/** A payload, after the time at which it was due to be sent. */
export function withDueTime(due: number, payload: Uint8Array): Buffer {
  const bytes = Buffer.allocUnsafe(DUE_BYTES + payload.length);
  bytes.writeDoubleBE(due);
  bytes.set(payload, DUE_BYTES);
  return bytes;
}

export function splitDueTime(bytes: Uint8Array): { due: number; payload: Uint8Array } {
  return { due: new DataView(bytes.buffer).getFloat64(bytes.byteOffset), payload: bytes.subarray(DUE_BYTES) };
}

/**
 * Sources and sinks report timings here, as pairs of doubles. The second of a pair is the node's own time. The first is
 * a message's due time from a source, and the arrival time of a result's input from a sink.
 */
export const timingTopic = (job: string, step: string, node: string): string =>
  `freshet/${job}/timings/${step}/${node}`;
