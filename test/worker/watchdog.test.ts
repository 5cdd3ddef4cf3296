import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { mainThreadCpuMs, Watchdog } from '../../src/worker/watchdog/watchdog.js';
import { tempDir } from '../support/basics.js';

/** After how many seconds a node is killed, if within five minutes. It answers every so many seconds. */
function secondsToKill({
  hangFile = join(tempDir(), 'hung'),
  cpuShare = 1,
  answersEvery = Infinity,
  isLastAttempt = false,
}) {
  let [second, killedAt] = [0, undefined];
  const limit = { limitMs: 20_000, isLastAttempt };
  const watchdog = new Watchdog({
    hangFile,
    cpuMs: () => 1_000 * second * cpuShare,
    ping() {},
    kill: () => (killedAt = second),
  });
  for (; second < 300 && !killedAt; second++) {
    if (second % answersEvery === 0) watchdog.onAnswer(limit);
    watchdog.check();
  }
  return killedAt;
}

describe('the watchdog', () => {
  it('ends a node by the CPU time of its loop', () => {
    expect(secondsToKill({})).toBe(21);
    expect(secondsToKill({ cpuShare: 0.25 })).toBe(81);
  });

  it('spares a slow step, and a process that is stopped', () => {
    expect(secondsToKill({ answersEvery: 19 })).toBeUndefined();
    expect(secondsToKill({ cpuShare: 0 })).toBeUndefined();
  });

  it('shortens the limit after a hang, except for the crash that rejects a record, which restores it', () => {
    const hangFile = join(tempDir(), 'hung');
    const kills = [false, false, false, true, false].map((isLastAttempt) =>
      secondsToKill({ hangFile, isLastAttempt }),
    );
    expect(kills).toEqual([21, 3, 3, 21, 21]);
  });

  it.runIf(process.platform === 'linux')('reads the CPU time of a real process', () => {
    const { user, system } = process.cpuUsage();
    expect(mainThreadCpuMs(process.pid)).toBeGreaterThan(0);
    expect(mainThreadCpuMs(process.pid)).toBeLessThan((user + system) / 1_000 + 100);
  });
});
