import type { Bundle } from '../../api/bundle.js';
import type { JobGraph } from '../../api/job-graph.js';
import { FreshetError } from '../../platform/errors.js';
import { type ChildOptions, runInChild } from './process.js';

/** Loading a topology includes inspecting its pipes, which has a limit of 30 s itself. */
const TIME_LIMIT_MS = 60_000;

interface DescribeOptions extends ChildOptions {
  /** The value of `--topic`. */
  topicOverride?: string;
  timeLimitMs?: number;
}

/** Loads and checks a bundle in a child process. The bundle that is returned has its `findings`. */
export async function describeBundle(
  bundle: Bundle,
  { topicOverride, timeLimitMs = TIME_LIMIT_MS, signal, print }: DescribeOptions = {},
): Promise<{ topology: JobGraph; bundle: Bundle }> {
  const limit = new AbortController();
  const tooLong = `the topology did not load within ${timeLimitMs / 1_000} s: its top level must not loop or wait`;
  const timer = setTimeout(() => limit.abort(new FreshetError(tooLong)), timeLimitMs);
  const { topology, findings } = (await runInChild(
    { kind: 'describe', bundle, topicOverride },
    { signal: signal ? AbortSignal.any([signal, limit.signal]) : limit.signal, print },
  ).finally(() => clearTimeout(timer))) as { topology: JobGraph } & Pick<Bundle, 'findings'>;
  return { topology, bundle: { ...bundle, findings } };
}
