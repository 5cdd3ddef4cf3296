import { map } from 'rxjs';
import { expect, it } from 'vitest';
import { stepOf } from '../../../src/api/execution-graph.js';
import { inspectSteps, uninspected, withFindings } from '../../../src/api/inspect.js';
import { rangeOf } from '../../../src/coordinator/scaling/range.js';
import { defineOperator, defineSink, defineSource, topology, volatile } from '../../../src/index.js';

const source = defineSource('source', { open() {} });
const sink = defineSink('sink', { open: () => ({ write() {} }) });
const part = (spec = {}, pipe = map((value) => value)) =>
  defineOperator('part', { implementations: { only: () => pipe }, ...spec });
const [plain, stateful, holding] = [part(), part({ state: {} }), part({}, volatile(map((value) => value)))];

/** `build` gets a keyed stream, and adds a step `it`. */
async function range(build) {
  const built = topology('test', (t) => build(t.source('in', source).keyBy(String), t).sink('out', sink));
  const inspected = withFindings(built, await inspectSteps(uninspected(built)));
  return rangeOf(inspected, stepOf(inspected, { step: 'it' }), new Map());
}

it.each([
  [1, 32, (s) => s.pipe('it', stateful, { ttlMs: 1 }).buffer('log').pipe('next', stateful)],
  [1, 32, (s) => s.pipe('before', stateful).keyBy(Number).pipe('it', plain)],
  [3, 3, (s) => s.pipe('it', plain, { parallelism: 3 })],
  [1, 1, (s) => s.pipe('it', plain, { parallelism: 1 })],
  [1, 4, (s) => s.unkeyed().pipe('it', part({ effects: true }), { parallelism: { max: 4 } })],
  [2, 50, (s) => s.pipe('it', holding, { parallelism: { min: 2, max: 50 } })],
])('a step may have from %d to %d instances', async (min, max, build) => {
  expect(await range(build)).toMatchObject({ min, max });
});

it.each([
  ['it has no keyBy', (s) => s.unkeyed().pipe('it', plain)],
  ['it keeps one state', (s) => s.unkeyed().pipe('it', stateful)],
  ['it has effects', (s) => s.pipe('it', part({ effects: true }))],
  ['it uses volatile', (s) => s.pipe('it', holding)],
  ['it has maxKeys', (s) => s.pipe('it', stateful, { maxKeys: 5 })],
  ['it has a broadcast input', (s, t) => s.merge(t.source('rules', source).broadcast()).pipe('it', stateful)],
  [
    'next, after it, has another key',
    (s) => s.pipe('it', plain).buffer('log').keyBy(Number).pipe('next', stateful),
  ],
  ['next, after it, has another key', (s) => s.pipe('it', plain).unkeyed().pipe('next', stateful)],
  ['out, after it, has another key', (s) => s.pipe('it', plain).keyBy(Number)],
  ['next, after it, has ttlMs', (s) => s.pipe('it', plain).pipe('next', stateful, { ttlMs: 5 })],
  ['next, after it, uses volatile', (s) => s.pipe('it', plain).pipe('next', holding)],
])('a step does not scale by itself if %s', async (reason, build) => {
  expect(await range(build)).toEqual({ min: 1, max: 1, limit: expect.stringContaining(reason) });
});

it.each([
  [{ min: 3, max: 2 }, 'min must not be above max'],
  [{ min: 2 }, '{ min?, max }'],
  [{ max: 121 }, '120'],
  ['auto', '{ min?, max }'],
  [{ max: 2 }, 'needs a keyBy'],
])('a parallelism of %j is refused', async (parallelism, reason) => {
  await expect(range((s) => s.unkeyed().pipe('it', stateful, { parallelism }))).rejects.toThrow(reason);
});
