// The plan that `run` would start with, computed without starting a node. Every node is assumed to be like this machine.
import { resolve } from 'node:path';
import { assignJob, unitsOn } from '../../coordinator/scheduling/job-assignment.js';
import { checkTags } from '../../coordinator/membership/cluster.js';
import { LogAssignments } from '../../coordinator/scheduling/log-assignments.js';
import { Member } from '../../coordinator/membership/member.js';
import { CostModel } from '../../coordinator/placement/cost-model.js';
import { type Forecast, forecast } from '../../coordinator/placement/forecast.js';
import { Network } from '../../coordinator/placement/network.js';
import { checkPins, pinOf, type Pins } from '../../coordinator/placement/pins.js';
import type { PlacementRequest } from '../../coordinator/placement/placer.js';
import { BROKER, problemOf } from '../../coordinator/placement/problem.js';
import { requestFor } from '../../coordinator/scheduling/placement-request.js';
import { nodeModelOf } from '../../coordinator/placement/node-model.js';
import {
  type LiveAlgorithm,
  roundRobin,
  type Solution,
  solve,
} from '../../coordinator/placement/strategy.js';
import { placedAt, workflowOf } from '../../coordinator/placement/workflow.js';
import { ResourceMonitor } from '../../worker/resources/monitor.js';
import { evaluate } from '../../planner-service/index.js';
import type { PlanOptions } from '../../planner/options.js';
import { Planner } from '../../planner/planner.js';
import type { Problem } from '../../planner/problem.js';
import { FreshetError } from '../../platform/errors.js';
import type { Logger } from '../../platform/logger.js';
import { startProfiling } from '../../worker/profiling/index.js';
import type { Topology } from '../../api/graph.js';
import { type ClusterConfig, type ClusterSetup, clusterSetupFrom } from '../../server/cluster-file.js';
import { readPlacementFile } from '../../server/placement-file.js';
import { loadTopology } from '../../server/topology-file.js';

export interface DryRunConfig extends ClusterConfig {
  dataDir: string;
  rate?: number;
  placementFile?: string;
  algorithm: LiveAlgorithm;
  planning: PlanOptions;
}

export interface DryRun extends Solution {
  topology: Topology;
  problem: Problem;
  /** `locations`, in the terms of `problem`. */
  choices: { placement: Record<string, string>; implementations: Record<string, string> };
  criticalPath: string[];
  forecast: Forecast;
  /** The forecast if every step ran its first implementation. */
  unswitched: Forecast;
}

export async function dryRun(file: string, config: DryRunConfig, log: Logger): Promise<DryRun> {
  const { algorithm, placementFile } = config;
  const solver = algorithm === 'round-robin' ? undefined : new Planner({ ...config.planning, algorithm });
  const { topology, bundle } = await loadTopology(file);
  const cluster = clusterSetupFrom(config, topology);
  const request = await requestOn(topology, cluster);
  const pins: Pins =
    placementFile === undefined ? new Map() : readPlacementFile(placementFile, topology, cluster.nodes);
  checkPins(pins, request);

  const monitor = new ResourceMonitor();
  const [deviceType, { cpu, memory }] = [monitor.deviceType(), monitor.sample()];
  const machine = { cores: cpu.limit, memoryBytes: memory.limit };
  const models = new Map(
    request.nodes.map((member, index) => {
      member.device = { deviceType, machine };
      return [member, { ...nodeModelOf(member, false), local: !cluster.nodes[index]!.remote }];
    }),
  );

  const warn = (message: string): void => log('warn', message);
  const { findings, done } = startProfiling({ bundle, dataDir: resolve(config.dataDir), deviceType, warn });
  await done;
  if (findings.steps.size === 0 && !topology.simulate) {
    warn(`"${topology.name}" has no simulator and no profile, so its steps are taken to be cheap`);
  }
  const costs = new CostModel(topology, config.rate);
  costs.addProfile(deviceType, findings);

  const tasks = workflowOf({
    topology,
    units: request.units,
    standalone: request.standalone,
    costs,
    nodesFor(unit, task) {
      const pin = pinOf(pins, unit, task);
      return request.allowed
        .get(unit.id)!
        .flatMap((node) => ((pin ?? node.id) === node.id ? models.get(node)! : []));
    },
  });
  const network = new Network(cluster.links);
  const { locations, plan } = solver
    ? await solve(tasks, network, solver, { refined: algorithm === 'dagstar' })
    : roundRobin(tasks);
  for (const task of tasks) {
    const location = locations.get(task.id)!;
    location.implementation = placedAt(task, location).choice.implementation;
  }
  const problem = problemOf(tasks, network, { locations });
  const placement = Object.fromEntries(
    problem.operators.map(({ id }) => [id, locations.get(id)?.node ?? BROKER]),
  );
  const implementations = Object.fromEntries(
    [...locations].flatMap(([task, { implementation }]) =>
      implementation === undefined ? [] : [[task, implementation] as const],
    ),
  );
  return {
    topology,
    locations,
    plan,
    problem,
    choices: { placement, implementations },
    criticalPath: evaluate(problem, placement, { implementations }).criticalPath,
    forecast: forecast(tasks, locations, network),
    unswitched: forecast(tasks, new Map([...locations].map(([task, { node }]) => [task, { node }])), network),
  };
}

async function requestOn(topology: Topology, { nodes }: ClusterSetup): Promise<PlacementRequest> {
  if (nodes.length === 0) throw new FreshetError('the cluster file lists no node to plan for');
  checkTags(topology, nodes, false);
  // A remote node would be waited for, so each stands in as a local one.
  const members = nodes.map((spec) => new Member({ ...spec, remote: false }, true));
  const noFile = { read: () => Promise.resolve(undefined), write: () => Promise.resolve() };
  const logAssignments = new LogAssignments(
    topology,
    new Map(members.map((member) => [member.id, member])),
    noFile,
    () => {},
  );
  const units = unitsOn(topology, members);
  await logAssignments.assign(units);
  return requestFor(topology, assignJob(topology, units, members, logAssignments), logAssignments, members)
    .request;
}
