import { testOperator } from 'freshet/testing';
import { expect, onTestFinished } from 'vitest';

/** A harness that has been given `inputs`, and closes when the test ends. */
export async function fed(operator, inputs, options) {
  const harness = await testOperator(operator, options);
  onTestFinished(() => harness.close());
  for (let at = 0; at < inputs.length; at += 10_000) await harness.push(...inputs.slice(at, at + 10_000));
  return harness;
}

export const readingsOf = (values, more) =>
  values.map((value, time) => ({ sensor: 's', name: 'x', time, value, ...more }));

export const valuesOf = (harness) => harness.output.map(({ value }) => value);

export async function expectSameAcrossRestarts(operator, inputs, options) {
  const steady = await fed(operator, inputs, { now: 0, ...options });
  const restarted = await fed(operator, [], { now: 0, ...options });
  const batchSize = Math.floor(inputs.length / 7) + 1;
  for (let at = 0; at < inputs.length; at += batchSize) {
    await restarted.push(...inputs.slice(at, at + batchSize));
    await restarted.restart();
  }
  await Promise.all([steady.advance(60_000), restarted.advance(60_000)]);
  expect(steady.output).not.toEqual([]);
  expect(restarted.output).toEqual(steady.output);
}
