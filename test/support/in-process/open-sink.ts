import { testContext } from 'freshet/testing';
import { onTestFinished } from 'vitest';

/** Opens a sink until the current test ends. `write` numbers its values from 0, so a second call repeats the ids of the first. */
export async function openSink(sink, context = {}) {
  if (sink.problem) throw new Error(sink.problem);
  const warnings = [];
  const writer = await sink.open(testContext({ warn: (message) => warnings.push(message), ...context }));
  onTestFinished(() => writer.close?.());
  const write = (
    values,
    { now = 1_000, firstId = 0, mayRepeat = false, signal = new AbortController().signal } = {},
  ) =>
    writer.write(
      values.map((value, i) => ({ value, id: `id-${firstId + i}`, key: '', now, arrival: now, mayRepeat })),
      signal,
    );
  return { write, warnings };
}

/** The error that `promise` fails with. */
export const failureOf = (promise) =>
  promise.then(
    () => Promise.reject(new Error('expected a failure')),
    (error) => error,
  );
