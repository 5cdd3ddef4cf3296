// `plan TOPOLOGY`: a dry run's plan as text, JSON or a picture.
import { writeFile } from 'node:fs/promises';
import { describeOverload } from '../../coordinator/placement/move-benefit.js';
import { stderrLogger } from '../../platform/logger.js';
import { type DryRun, dryRun, type DryRunConfig } from '../../tools/plan/dry-run.js';
import { aligned } from '../format.js';
import { printJson } from '../output.js';

const rounded = (ms: number): number => Number(ms.toPrecision(3));

export async function explain(
  file: string,
  config: DryRunConfig,
  flags: { svg?: string; json?: boolean },
): Promise<void> {
  const { algorithm } = config;
  const result = await dryRun(file, config, stderrLogger());
  const { problem, locations, forecast, plan, choices, criticalPath } = result;
  if (flags.json) {
    printJson({
      algorithm,
      cost: rounded(Math.max(0, ...forecast.costs.values())),
      placement: Object.fromEntries([...locations].map(([task, { node }]) => [task, node])),
      implementations: choices.implementations,
      predicted: Object.fromEntries([...forecast.latencies].map(([sink, ms]) => [sink, rounded(ms)])),
      criticalPath,
      load: rounded(forecast.fullest.share),
      iterations: plan?.iterations ?? 0,
      optimal: plan?.optimal ?? algorithm !== 'round-robin',
    });
  } else console.log(linesOf(result, algorithm).join('\n'));
  if (flags.svg === undefined) return;
  const { planAsSvg } = await import('./svg.js');
  await writeFile(flags.svg, planAsSvg(problem, choices, { unit: 'ms' }));
}

function linesOf(
  { topology, locations, forecast, unswitched, criticalPath }: DryRun,
  algorithm: string,
): string[] {
  const tasks = [...locations].map(([task, { node, implementation = '' }]) => [
    `${criticalPath.includes(task) ? '*' : ' '} ${task}`,
    node,
    implementation,
  ]);
  const sinks = [...forecast.latencies].map(([sink, ms]) => {
    const waitMs = rounded(ms - forecast.costs.get(sink)!);
    return [`  ${sink}`, `${rounded(ms)} ms${waitMs > 0 ? `, with ${waitMs} ms in buffers` : ''}`];
  });
  const overloads = forecast.loads.filter(({ share }) => share > 1);
  const avoided = unswitched.loads.filter(
    ({ name, share }) => share > 1 && !overloads.some((load) => load.name === name),
  );
  return [
    `Plan for ${topology.name}, by ${algorithm}`,
    ...aligned([['  task', 'node', 'implementation'], ...tasks]),
    '',
    ...aligned([['  sink', 'predicted latency'], ...sinks]),
    '',
    `* critical path: ${criticalPath.join(' -> ')}`,
    ...overloads.map((load) => `Over capacity: ${describeOverload(load)}`),
    ...avoided.map(
      (load) =>
        `Over capacity with each step's first implementation, which the plan avoids: ${describeOverload(load)}`,
    ),
  ];
}
