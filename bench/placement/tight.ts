// How close `freshet plan` comes to the best known plan of hard problems, in a new process for each.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Plan } from '../../src/planner-service/index.js';
import { PACKAGE_ROOT } from '../../src/platform/installation.js';
import type { Result } from './experiments.js';
import { generateTight, HELD_OUT_SEEDS, SIZES } from './tight-problems.js';

/**
 * By size and seed, under `sum`: the lower of 80 million steps of plain annealing by a separate program,
 * and 10 s of this planner. None is proven optimal.
 */
const BEST_KNOWN: Record<string, number[]> = {
  '40x60': [938.29, 694.16, 771.8, 1107.0],
  '60x100': [1795.82, 1709.3, 2487.98, 1279.51],
  '100x200': [14226.63, 11419.09, 3426.79, 3767.99],
  '60x30': [4174.96, 1933.52, 3981.27, 3961.01],
  '100x50': [10905.04, 8034.71, 20031.67, 10853.18],
};

function planCold(file: string, timeLimitMs: number): Plan {
  const flags = ['--aggregate', 'sum', '--time-limit', String(timeLimitMs), '--json'];
  const command = [join(PACKAGE_ROOT, 'dist/src/cli/main.js'), 'plan', file, ...flags];
  return JSON.parse(execFileSync(process.execPath, command, { encoding: 'utf8' })) as Plan;
}

export function againstBestKnown(timeLimitMs: number): Result {
  const folder = mkdtempSync(join(tmpdir(), 'freshet-tight-'));
  const file = join(folder, 'problem.json');
  try {
    const rows = SIZES.flatMap(([operators, devices]) =>
      HELD_OUT_SEEDS.map((seed, at) => {
        writeFileSync(file, JSON.stringify(generateTight(operators, devices, seed)));
        const { cost, lowerBound, ms } = planCold(file, timeLimitMs);
        const size = `${operators}x${devices}`;
        return [size, seed, cost, 100 * (cost / BEST_KNOWN[size]![at]! - 1), lowerBound / cost, ms];
      }),
    );
    const header = ['operators x devices', 'seed', 'cost', 'over the best known (%)', 'bound / cost', 'ms'];
    return { title: 'Tight capacities', header, rows, charts: {} };
  } finally {
    rmSync(folder, { recursive: true });
  }
}
