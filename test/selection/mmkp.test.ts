import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { seededRandom } from '../../src/platform/random.js';
import { solveMmkp } from '../../src/selection/mmkp.js';
import { parseProblem } from '../../src/selection/problem.js';
import { lacks, shared, tempDir } from '../support/basics.js';
import { freshet } from '../support/cli.js';

const solve = (json, options?) => solveMmkp(parseProblem(json), options);

/** `rows` holds, for each task, each option's latency and then its use of each resource. */
function problemOf(limits, rows) {
  const named = (amounts) => Object.fromEntries(limits.map((_, r) => [`r${r}`, amounts[r]]));
  const optionOf = ([latency, ...use], o) => ({ id: `o${o}`, latency, ...named(use) });
  return {
    limits: named(limits),
    tasks: rows.map((options, t) => ({ id: `t${t}`, options: options.map(optionOf) })),
  };
}

function bruteForce(limits, rows) {
  const best = { latency: Infinity, load: Infinity };
  (function visit(task, totals) {
    if (task < rows.length) {
      for (const option of rows[task])
        visit(
          task + 1,
          totals.map((total, d) => total + option[d]),
        );
      return;
    }
    const load = Math.max(0, ...limits.map((limit, r) => totals[r + 1] && totals[r + 1] / limit));
    best.load = Math.min(best.load, load);
    if (load <= 1 + 1e-12) best.latency = Math.min(best.latency, totals[0]);
  })(0, [0, ...limits.map(() => 0)]);
  return best;
}

function expectBest(limits, rows) {
  const best = bruteForce(limits, rows);
  const { feasible, optimal, latency, use } = solve(problemOf(limits, rows));
  const load = Math.max(0, ...[...use.values()].map((total, r) => total && total / limits[r]));
  expect({ feasible, optimal }).toEqual({ feasible: best.latency < Infinity, optimal: true });
  if (feasible) expect(load).toBeLessThan(1 + 1e-9);
  if (feasible) expect(latency).toBeCloseTo(best.latency, 6);
  else if (!limits.includes(0)) expect(load).toBeCloseTo(best.load, 7);
}

/** Faster options use more, which is what makes these hard. */
function correlated({ seed, tasks, options, resources, noise, share, round }) {
  const random = seededRandom(seed);
  const list = (length, make) => Array.from({ length }, make);
  const rows = list(tasks, () =>
    list(options, () => {
      const use = list(resources, () => round(1 + 14 * random()));
      return [round(use.reduce((latency, amount) => latency - amount, 60) + noise * random()), ...use];
    }),
  );
  return [list(resources, () => round(tasks * 15 * share)), rows];
}

describe('solveMmkp', () => {
  it('agrees with brute force on small problems with ties and zeros', () => {
    const amounts = (length, max) => fc.array(fc.nat(max), { minLength: length, maxLength: length });
    const options = fc.array(amounts(4, 9), { minLength: 1, maxLength: 4 });
    const property = fc.property(
      fc.array(fc.nat(35), { maxLength: 3 }),
      fc.array(options, { maxLength: 6 }),
      expectBest,
    );
    fc.assert(property, { seed: 1, numRuns: 600 });
  });

  it('agrees with brute force on correlated problems, whole or fractional, loose to overloaded', () => {
    const settings = fc.record({
      seed: fc.nat(),
      tasks: fc.integer({ min: 7, max: 9 }),
      options: fc.constant(3),
      resources: fc.integer({ min: 1, max: 4 }),
      noise: fc.constantFrom(0, 1, 10),
      share: fc.constantFrom(0.25, 0.4, 0.45, 0.5, 0.6),
      round: fc.constantFrom(Math.round, (x) => Math.round(x * 100) / 100, Number),
    });
    fc.assert(
      fc.property(settings, (given) => expectBest(...correlated(given))),
      { seed: 2, numRuns: 150 },
    );
  });

  it('counts decimals that add up to the limit as fitting', () => {
    expect(
      solve(
        problemOf(
          [0.3],
          [
            [
              [1, 0.1],
              [9, 0],
            ],
            [
              [1, 0.2],
              [9, 0],
            ],
          ],
        ),
      ).latency,
    ).toBe(2);
  });

  it('tells one byte over a limit of gigabytes', () => {
    expect(
      solve(
        problemOf(
          [8e9],
          [
            [
              [1, 8e9 + 1],
              [2, 8e9],
            ],
          ],
        ),
      ).latency,
    ).toBe(2);
  });

  it('takes the faster of equally overloaded choices', () => {
    const selection = solve(
      problemOf(
        [10, 10],
        [
          [
            [1, 20, 0],
            [0, 30, 0],
          ],
          [
            [9, 0, 1],
            [2, 0, 8],
            [1, 0, 25],
          ],
        ],
      ),
    );
    expect(selection).toMatchObject({ feasible: false, latency: 3 });
  });

  it('uses least of a resource that has run out', () => {
    expect(
      solve(
        problemOf(
          [0],
          [
            [
              [1, 5],
              [2, 3],
            ],
          ],
        ),
      ),
    ).toMatchObject({ feasible: false, latency: 2 });
  });

  it('gives the best so far when time is up', () => {
    const hard = { seed: 3, tasks: 60, options: 5, resources: 3, noise: 0, share: 0.5, round: Number };
    let time = 0;
    const selection = solve(problemOf(...correlated(hard)), { timeLimitMs: 100, now: () => time++ });
    expect(selection).toMatchObject({ feasible: true, optimal: false });
    expect(Math.max(...selection.use.values())).toBeLessThanOrEqual(450);
  });

  it.skipIf(lacks('shared'))('finds the optima of the reference problems', () => {
    const read = (name) => JSON.parse(readFileSync(shared('selection', `${name}.json`), 'utf8'));
    for (const [name, optimum] of Object.entries(read('optima'))) {
      const { feasible, latency } = solve(read(name));
      expect(feasible ? latency : null, name).toEqual(optimum && expect.closeTo(optimum, 6));
    }
  });
});

describe('parseProblem', () => {
  const withOptions = (...options) => ({ limits: { cpu: 1 }, tasks: [{ id: 'zip', options }] });

  it.each([
    [[], 'the problem: expected an object'],
    [{ limits: { cpu: -1 }, tasks: [] }, 'limits: "cpu" must be a number'],
    [{ limits: {}, tasks: [{ options: [] }] }, 'tasks[0]: it needs an "id"'],
    [withOptions(), 'task "zip": it has no options'],
    [withOptions({ id: 'a' }), 'task "zip", option "a": "latency" must be a number'],
    [withOptions({ id: 'a', latency: 1, cpu: '2' }), 'task "zip", option "a": "cpu" must be a number'],
    [withOptions({ id: 'a', latency: 1 }, { id: 'a', latency: 2 }), 'two options have the id "a"'],
  ])('names the culprit in %j', (json, message) => {
    expect(() => parseProblem(json)).toThrow(message);
  });
});

it('select reads UTF-16, and warns of a limit that no option names', async () => {
  const file = join(tempDir(), 'problem.json');
  const tasks = [{ id: 'zip', options: [{ id: 'a', latency: 1, CPU: 60, ram: 1 }] }];
  writeFileSync(file, `\uFEFF${JSON.stringify({ limits: { cpu: 50, ram: 5 }, tasks })}`, 'utf16le');
  const { code, stderr } = await freshet(['select', file]);
  expect([code, stderr.match(/no option names "\w+"/g)]).toEqual([0, ['no option names "cpu"']]);
});

it('select prints the choice as JSON, whatever the names', async () => {
  const file = join(tempDir(), 'problem.json');
  const options = '[{"id":"a","latency":1,"__proto__":9},{"id":"b","latency":2}]';
  writeFileSync(file, `\uFEFF{"limits":{"__proto__":5},"tasks":[{"id":"__proto__","options":${options}}]}`);
  const { code, stdout } = await freshet(['select', file, '--json']);
  expect(code).toBe(0);
  expect(stdout).toMatch(/^{"feasible":true,"choice":{"__proto__":"b"},"latency":2,"ms":\d/);
});
