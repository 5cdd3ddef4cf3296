// V8 doubles its young generation whenever enough objects have survived it, so a process that lives long enough ends
// up with two semi-spaces of 16 MB, whatever it does. That is about half of the memory of a small process.
import { PerformanceObserver } from 'node:perf_hooks';
import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';

/** By what the process does. A node has no limit, since 4 MB would cost `stats` about a quarter of its throughput. */
export const SEMI_SPACE_MB = { server: 1, broker: 4, node: Infinity };

const collections = new PerformanceObserver(applyLimit);
let limitMb = 0;

function applyLimit(): void {
  const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space')!;
  const mb = Math.round((young.space_used_size + young.space_available_size) / 2 ** 20);
  setFlagsFromString(`--semi-space-growth-factor=${mb < limitMb ? 2 : 1}`);
}

/** Does what `--max-semi-space-size` does, which has no effect once a process has started. The highest limit holds. */
export function limitSemiSpace(mb: number): void {
  if (limitMb === 0) collections.observe({ type: 'gc' });
  limitMb = Math.max(limitMb, mb);
  applyLimit();
  if (limitMb === Infinity) collections.disconnect();
}
