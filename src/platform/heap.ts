// V8 doubles its young generation whenever enough objects have survived it, so a process that lives long enough ends
// up with two semi-spaces of 16 MB, whatever it does. That is about half of the memory of a small node.
import { PerformanceObserver } from 'node:perf_hooks';
import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';

/** For a process that handles messages. With 1 MB, each message would take a fifth more CPU time. */
export const BUSY_SEMI_SPACE_MB = 4;

let limitMb = 0;

function applyLimit(): void {
  const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space')!;
  const mb = Math.round((young.space_used_size + young.space_available_size) / 2 ** 20);
  setFlagsFromString(`--semi-space-growth-factor=${mb < limitMb ? 2 : 1}`);
}

/** Does what `--max-semi-space-size` does, which has no effect once a process has started. The highest limit holds. */
export function limitSemiSpace(mb: number): void {
  if (limitMb === 0) new PerformanceObserver(applyLimit).observe({ type: 'gc' });
  limitMb = Math.max(limitMb, mb);
  applyLimit();
}
