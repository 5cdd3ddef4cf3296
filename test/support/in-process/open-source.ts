import { onTestFinished } from 'vitest';
import { testContext } from '../../../src/testing/index.js';
import { tempDir } from '../basics.js';

/** Opens a source on a context that records what it is told. `log` is what an earlier run has logged. */
export async function openSource(source, { log = [], storeDir = tempDir(), ...overrides } = {}) {
  if (source.problem) throw new Error(source.problem);
  const life = new AbortController();
  const hooks = [];
  let room;
  const seen = {
    log,
    storeDir,
    letters: [],
    drops: [],
    losses: [],
    failures: [],
    problems: [],
    connected: false,
    cause: undefined,
    valuesOf: (name) => log.filter((reading) => reading.name === name).map(({ value }) => value),
    /** Makes the log full, and returns the function that makes room. */
    fill() {
      let open;
      room = new Promise((resolve) => (open = resolve));
      return () => ((room = undefined), open());
    },
    /** How many times the source has had to wait for room. */
    waits: 0,
    async stop() {
      life.abort();
      await Promise.all(hooks.splice(0).map((hook) => hook(new AbortController().signal)));
    },
  };
  onTestFinished(seen.stop);
  const accept = async (value) => void log.push(value);
  await source.open({
    ...testContext({ storeDir, signal: life.signal, simulated: false, ...overrides }),
    get full() {
      return room !== undefined;
    },
    room: async () => room && (seen.waits++, room),
    recent: () => log.map((value) => ({ value })),
    accept,
    acceptLazily: accept,
    reject: async (value, reason) => void seen.letters.push({ value, reason }),
    drop: (reason) => seen.drops.push(reason),
    warnOfLoss: (message) => seen.losses.push(message),
    fail: (message) => seen.failures.push(message),
    setConnected: (connected, cause) => life.signal.aborted || Object.assign(seen, { connected, cause }),
    setProblems: (problems) => (seen.problems = problems),
    setBacklog() {},
    onStop: (hook) => hooks.push(hook),
  });
  return seen;
}
