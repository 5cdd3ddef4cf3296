// MQTT does not say who a client is. So a source names itself to the embedded broker, by subscribing to a marker filter
// before its real ones. The broker takes note of the marker, and does not store it as a subscription.
const PREFIX = '$freshet/source/';

export interface SourceName {
  /** The topology's name, after `simulated/` for a simulated job. */
  job: string;
  step: string;
  /** For an `onEach` step, the node that runs this copy. */
  node?: string;
}

export const sourceMarker = ({ job, step, node = '' }: SourceName): string =>
  PREFIX + new URLSearchParams({ job, step, node }).toString().replaceAll('+', '%20');

/** Returns `undefined` for any other filter. */
export function parseSourceMarker(filter: string): SourceName | undefined {
  if (!filter.startsWith(PREFIX)) return undefined;
  const { job, step, node } = Object.fromEntries(new URLSearchParams(filter.slice(PREFIX.length)));
  return job && step ? { job, step, node: node || undefined } : undefined;
}
