// `plan TOPOLOGY`: a rehearsed plan as text, JSON or a picture.
import { writeFile } from 'node:fs/promises';
import { describeOverload } from '../../coordinator/placement/payoff.js';
import { BROKER } from '../../coordinator/placement/problem.js';
import type { LiveAlgorithm } from '../../coordinator/placement/strategy.js';
import { evaluate, Planner, type PlanOptions } from '../../planner-service/index.js';
import { printJson } from '../flags.js';
import { type Rehearsal, type RehearsalFlags, rehearse } from './rehearsal.js';
import { aligned, type ShownPlan } from './text.js';

export interface ExplainFlags extends RehearsalFlags {
  algorithm: LiveAlgorithm;
  svg?: string;
  json?: boolean;
}

const rounded = (ms: number): number => Number(ms.toPrecision(3));

export async function explain(file: string, flags: ExplainFlags, options: PlanOptions): Promise<void> {
  const { algorithm } = flags;
  const solver = algorithm === 'round-robin' ? undefined : new Planner({ ...options, algorithm });
  const rehearsal = await rehearse(file, flags, solver);
  const { problem, locations, forecast, plan } = rehearsal;
  const shown = shownPlanOf(rehearsal);
  const { criticalPath } = evaluate(problem, shown.placement, { implementations: shown.implementations });
  if (flags.json) {
    printJson({
      algorithm,
      cost: rounded(Math.max(0, ...forecast.costs.values())),
      placement: Object.fromEntries([...locations].map(([task, { node }]) => [task, node])),
      implementations: shown.implementations,
      predicted: Object.fromEntries([...forecast.latencies].map(([sink, ms]) => [sink, rounded(ms)])),
      criticalPath,
      load: rounded(forecast.fullest.share),
      iterations: plan?.iterations ?? 0,
      optimal: plan?.optimal ?? !!solver,
    });
  } else console.log(linesOf(rehearsal, algorithm, criticalPath).join('\n'));
  if (flags.svg === undefined) return;
  const { planAsSvg } = await import('./svg.js');
  await writeFile(flags.svg, planAsSvg(problem, shown, { unit: 'ms' }));
}

function shownPlanOf({ problem, locations }: Rehearsal): ShownPlan {
  const implementations = [...locations].flatMap(([task, { implementation }]) =>
    implementation === undefined ? [] : [[task, implementation] as const],
  );
  return {
    placement: Object.fromEntries(problem.operators.map(({ id }) => [id, locations.get(id)?.node ?? BROKER])),
    implementations: Object.fromEntries(implementations),
  };
}

function linesOf(
  { topology, locations, forecast }: Rehearsal,
  algorithm: string,
  criticalPath: string[],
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
  return [
    `Plan for ${topology.name}, by ${algorithm}`,
    ...aligned([['  task', 'node', 'implementation'], ...tasks]),
    '',
    ...aligned([['  sink', 'predicted latency'], ...sinks]),
    '',
    `* critical path: ${criticalPath.join(' -> ')}`,
    ...(forecast.fullest.share > 1 ? [`over capacity: ${describeOverload(forecast)}`] : []),
  ];
}
